//! The HTTP routes. Each tenant has an erasable keyspace, which holds its secrets and its tokens' hashes.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use sealstone::{AsyncDb, AsyncKeyspace, ErrorKind, KeyspaceOptions};

const SECRET: &str = "secret/";

pub fn new(db: AsyncDb) -> Router {
    Router::new()
        .route("/tenants/{name}", post(register))
        .route("/tenant", delete(erase))
        .route("/sessions/{seconds}", post(begin_session))
        .route("/secrets", get(list))
        .route("/secrets/{name}", get(read).put(write).delete(remove))
        .route("/changes/{cursor}", get(wait_for_change))
        .layer(DefaultBodyLimit::max(64 << 10))
        .with_state(db)
}

/// Gives the owner's token, which never expires. The commit conflicts if the name is taken.
async fn register(State(db): State<AsyncDb>, Path(name): Path<String>) -> Reply<String> {
    let data = db.keyspace_with(name, KeyspaceOptions::new().erasable(true)).await?;
    let token = new_token(&data)?;
    let mut batch = db.batch();
    batch.require_absent_in(&data, "owned").put_in(&data, "owned", "");
    batch.put_in(&data, token_key(&token), "");
    db.commit(batch).await?;
    Ok(token)
}

/// Destroys the tenant's key, so that not even a backup gives its secrets away.
async fn erase(State(db): State<AsyncDb>, tenant: Tenant) -> Reply<()> {
    db.erase_keyspace(tenant.as_owner()?.blocking().name()).await?;
    Ok(())
}

/// Gives a token that expires.
async fn begin_session(tenant: Tenant, Path(seconds): Path<u64>) -> Reply<String> {
    let token = new_token(tenant.as_owner()?)?;
    tenant.data.put_with_ttl(token_key(&token), "", Duration::from_secs(seconds)).await?;
    Ok(token)
}

/// Gives the secrets' names, without decrypting the secrets, and the cursor that follows that list.
async fn list(State(db): State<AsyncDb>, tenant: Tenant) -> Reply<Json<(Vec<String>, String)>> {
    let snapshot = db.snapshot().await;
    let mut keys = snapshot.keyspace(&tenant.data)?.prefix(SECRET).keys();
    let mut names = Vec::new();
    while let Some(key) = keys.try_next().await? {
        names.push(String::from_utf8_lossy(&key[SECRET.len()..]).into());
    }
    Ok(Json((names, snapshot.change_cursor().await?.to_string())))
}

/// Answers once a secret has changed after `cursor`, with the next cursor.
async fn wait_for_change(tenant: Tenant, Path(cursor): Path<String>) -> Reply<String> {
    let mut changes = tenant.data.changes(&cursor.parse()?).await?.prefix(SECRET);
    changes.try_next().await?;
    Ok(changes.cursor().to_string())
}

async fn read(tenant: Tenant, Path(name): Path<String>) -> Reply<Bytes> {
    tenant.data.get(format!("{SECRET}{name}")).await?.ok_or(HttpError(StatusCode::NOT_FOUND))
}

async fn write(tenant: Tenant, Path(name): Path<String>, secret: Bytes) -> Reply<()> {
    Ok(tenant.data.put(format!("{SECRET}{name}"), secret).await?)
}

async fn remove(tenant: Tenant, Path(name): Path<String>) -> Reply<()> {
    Ok(tenant.data.delete(format!("{SECRET}{name}")).await?)
}

fn new_token(data: &AsyncKeyspace) -> Reply<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|_| HttpError(StatusCode::SERVICE_UNAVAILABLE))?;
    Ok(format!("{}.{}", hex::encode(data.blocking().name()), hex::encode(random)))
}

fn token_key(token: &str) -> String {
    format!("token/{}", blake3::hash(token.as_bytes()))
}

/// The tenant whose token a request bears.
struct Tenant {
    data: AsyncKeyspace,
    is_owner: bool,
}

impl Tenant {
    fn as_owner(&self) -> Reply<&AsyncKeyspace> {
        self.is_owner.then_some(&self.data).ok_or(HttpError(StatusCode::FORBIDDEN))
    }
}

impl FromRequestParts<AsyncDb> for Tenant {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, db: &AsyncDb) -> Reply<Self> {
        const UNKNOWN: HttpError = HttpError(StatusCode::UNAUTHORIZED);
        let header = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = header.and_then(|text| text.strip_prefix("Bearer ")).ok_or(UNKNOWN)?;
        let name = token.split_once('.').and_then(|(name, _)| hex::decode(name).ok());
        let name = name.and_then(|name| String::from_utf8(name).ok()).ok_or(UNKNOWN)?;
        let data = db.find_keyspace(name).await?.ok_or(UNKNOWN)?;
        let entry = data.get_entry(token_key(token)).await?.ok_or(UNKNOWN)?;
        Ok(Self { data, is_owner: entry.deadline.is_none() })
    }
}

type Reply<T> = Result<T, HttpError>;

struct HttpError(StatusCode);

impl From<sealstone::Error> for HttpError {
    fn from(error: sealstone::Error) -> Self {
        Self(match error.kind() {
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            ErrorKind::Erased | ErrorKind::Lagged | ErrorKind::Rollback => StatusCode::GONE,
            _ => {
                // The store's errors hold no stored data, so they are safe to log.
                eprintln!("{error}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        })
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

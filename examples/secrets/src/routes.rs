//! `POST /users/NAME` gives a token. With it, `/secrets` lists that user's secrets, and
//! `/secrets/NAME` takes `GET`, `PUT` and `DELETE`.

use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use sealstone::{AsyncDb, AsyncKeyspace, ErrorKind, TypedKeyspace};

const MAX_SECRET_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct Vault {
    db: AsyncDb,
    users: AsyncKeyspace,
    /// From a token's hash to its user.
    tokens: AsyncKeyspace,
    /// By user and name. No name can reach into another user's keys, whatever bytes it holds.
    secrets: TypedKeyspace<(String, String), String>,
}

pub async fn new(db: AsyncDb) -> sealstone::Result<Router> {
    let (users, tokens) = (db.keyspace("users").await?, db.keyspace("tokens").await?);
    let secrets = db.keyspace("secrets").await?.blocking().typed();
    Ok(Router::new()
        .route("/users/{name}", post(register))
        .route("/secrets", get(list))
        .route("/secrets/{name}", get(read).put(write).delete(remove))
        .layer(DefaultBodyLimit::max(MAX_SECRET_BYTES))
        .with_state(Vault { db, users, tokens, secrets }))
}

async fn register(
    State(vault): State<Vault>,
    Path(name): Path<String>,
) -> Reply<impl IntoResponse> {
    let mut token = [0; 32];
    getrandom::fill(&mut token).map_err(|_| Refusal(StatusCode::SERVICE_UNAVAILABLE))?;
    let (token, mut batch) = (hex::encode(token), vault.db.batch());
    batch.require_absent_in(vault.users.blocking(), &name).put_in(
        vault.users.blocking(),
        &name,
        "",
    );
    batch.put_in(vault.tokens.blocking(), blake3::hash(token.as_bytes()).as_bytes(), &name);
    vault.db.commit(batch).await?;
    Ok((StatusCode::CREATED, token))
}

async fn list(
    State(Vault { db, secrets, .. }): State<Vault>,
    User(user): User,
) -> Reply<Json<Vec<String>>> {
    let names = move |_: &_| secrets.prefix(&(user,)).map(|entry| Ok(entry?.0.1)).collect();
    Ok(Json(db.run(names).await?))
}

async fn read(
    State(Vault { db, secrets, .. }): State<Vault>,
    User(user): User,
    Path(name): Path<String>,
) -> Reply<String> {
    db.run(move |_| secrets.get(&(user, name))).await?.ok_or(Refusal(StatusCode::NOT_FOUND))
}

async fn write(
    State(Vault { db, secrets, .. }): State<Vault>,
    User(user): User,
    Path(name): Path<String>,
    secret: String,
) -> Reply<StatusCode> {
    let mut batch = db.batch();
    secrets.batch_put(&mut batch, &(user, name), &secret);
    db.commit(batch).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove(
    State(Vault { db, secrets, .. }): State<Vault>,
    User(user): User,
    Path(name): Path<String>,
) -> Reply<StatusCode> {
    let mut batch = db.batch();
    secrets.batch_delete(&mut batch, &(user, name));
    db.commit(batch).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The user whose token a request bears.
struct User(String);

impl FromRequestParts<Vault> for User {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, vault: &Vault) -> Reply<Self> {
        let credentials = parts.headers.get(header::AUTHORIZATION).map(|value| value.as_bytes());
        let token =
            credentials.and_then(|bytes| bytes.strip_prefix(b"Bearer ")).unwrap_or_default();
        let name = vault.tokens.get(blake3::hash(token).as_bytes()).await?;
        let name = name.ok_or(Refusal(StatusCode::UNAUTHORIZED))?;
        Ok(Self(String::from_utf8_lossy(&name).into()))
    }
}

type Reply<T> = Result<T, Refusal>;

struct Refusal(StatusCode);

impl From<sealstone::Error> for Refusal {
    fn from(error: sealstone::Error) -> Self {
        Self(match error.kind() {
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            _ => {
                // The store's errors hold no stored data, so they are safe to log.
                eprintln!("{error}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        })
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

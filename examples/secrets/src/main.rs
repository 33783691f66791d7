//! A web service that keeps each tenant's sessions and secrets. It speaks plain HTTP, so put TLS in front.
//!
//! ```sh
//! cargo run -p sealstone-cli -- keygen store.key
//! cargo run -p secrets -- data store.key trusted &
//! token=$(curl -X POST localhost:3000/tenants/ada)
//! curl -H "Authorization: Bearer $token" localhost:3000/secrets/door -X PUT -d 1843
//! curl -H "Authorization: Bearer $token" localhost:3000/secrets/door
//! ```

mod routes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use sealstone::{Db, FileAnchor, KeyDirectory, RootKey};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// How long requests may go on after a signal.
const GRACE: Duration = Duration::from_secs(10);

/// Keeps each tenant's sessions and secrets
#[derive(Parser)]
struct Arguments {
    store: PathBuf,
    key_file: PathBuf,
    /// Holds the anchor and each tenant's key; keep it out of backups, and away from the store's host
    trusted: PathBuf,
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { store, key_file, trusted, listen } = Arguments::parse();
    let key = RootKey::from_file(key_file)?;
    // An existing store needs its keys. In a new directory, every tenant would seem to be erased.
    let open_keys = if store.exists() { KeyDirectory::open } else { KeyDirectory::create };
    let builder = Db::builder()
        .keyspace_secrets(open_keys(trusted.join("keys"), &key)?)
        .anchor(FileAnchor::new(trusted.join("anchor")))
        .retain_changes(64 << 20);
    let db = builder.open_async(store, key).await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    println!("listening on {}", listener.local_addr()?);
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes::new(db.clone()));
    let server = server.with_graceful_shutdown(async { drop(stopped.await) });
    let server = tokio::spawn(server.into_future());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    drop(stop);
    if tokio::time::timeout(GRACE, server).await.is_err() {
        eprintln!("some requests did not end in time");
    }
    Ok(db.close().await?)
}

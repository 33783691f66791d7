//! Finds the server that has a store open, and has it carry out a request.

use std::path::{Path, PathBuf};

use clap::Args;
use sealstone::Heartbeat;
use sealstone_crypto::SecretKey;

use super::request::{Envelope, Request, decode_reply};
use super::{exchange, keys, socket};
use crate::failure::{Code, Failure};
use crate::open::{IfMissing, KeyMaterial, Mode, StoreOptions, is_remote};
use crate::output::{Report, note, progress};
use crate::redis::{Client, ConnectOptions, Reply, ServerUrl};

/// The arguments that say which store a command is for.
#[derive(Args)]
pub struct Target {
    /// The store. If a server on this machine writes this directory, that server does the work
    #[arg(required_unless_present = "server")]
    dir: Option<PathBuf>,
    /// In place of DIR and a key, ask this server as a user of the role admin: rediss://USER@HOST:PORT or
    /// unix://USER@PATH
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    connection: ConnectOptions,
}

/// Where the work is done.
pub enum Place {
    /// In this process, which opens the store.
    Files(PathBuf),
    Server(RunningServer),
}

pub struct RunningServer {
    route: Route,
    expect: Option<Heartbeat>,
}

enum Route {
    /// Through the socket in the store's directory, as a holder of `key`.
    AdminSocket { dir: PathBuf, key: KeyMaterial, store_key: SecretKey },
    /// Through `SEALSTONE.ADMIN`, as a user.
    User(Client),
}

impl Target {
    pub fn find(self, store: &StoreOptions) -> Result<Place, Failure> {
        let Some(dir) = self.dir else {
            let url = self.server.expect("it is required without DIR");
            return Ok(Place::Server(RunningServer::log_in(&url, self.connection, store)?));
        };
        if self.server.is_some() {
            return Err(Failure::bad_input(
                "--server takes the place of DIR; leave the store's directory out",
            ));
        }
        self.connection.refuse_any()?;
        if is_remote(&dir) || store.location.is_replica || !socket::is_served(&dir) {
            return Ok(Place::Files(dir));
        }
        let key = store.key_material()?;
        let store_key = read_store_key(store, &dir, &key)?;
        let route = Route::AdminSocket { dir, key, store_key };
        Ok(Place::Server(RunningServer { route, expect: store.expect.clone() }))
    }
}

/// The key slots come from the store's files, checked against `--expect` and the anchor. If they came
/// from the server, the holder of a revoked key could pose as it with old ones.
fn read_store_key(
    store: &StoreOptions,
    dir: &Path,
    key: &KeyMaterial,
) -> Result<SecretKey, Failure> {
    let key = key.provider()?;
    let builder = store.builder(Mode::Read)?.background_threads(0);
    let files = store.location.storage(dir, IfMissing::Fail)?;
    let replica = builder.open_replica(files, key.clone())?;
    keys::store_key(&replica.current()?, &key)
}

impl RunningServer {
    /// Reaches the server at `url`, as the user whom that names.
    pub fn log_in(
        url: &str,
        connection: ConnectOptions,
        store: &StoreOptions,
    ) -> Result<Self, Failure> {
        if store.anchor.is_some() {
            note("with --server, the server's own anchor counts, and --anchor is ignored");
        }
        let client = Client::connect(&ServerUrl::parse(url)?, &connection.patient_by_default())?;
        Ok(Self { route: Route::User(client), expect: store.expect.clone() })
    }

    /// The key that this command was given. A user has none.
    pub fn callers_key(&self) -> Option<KeyMaterial> {
        match &self.route {
            Route::AdminSocket { key, .. } => Some(key.clone()),
            Route::User(_) => None,
        }
    }

    pub fn is_on_this_machine(&self) -> bool {
        matches!(self.route, Route::AdminSocket { .. })
    }

    /// Waits until the server has carried out `request`.
    pub fn run(self, request: Request) -> Result<Report, Failure> {
        let label = request.name();
        let expect = self.expect.as_ref().map(Heartbeat::to_string);
        let payload = Envelope { request, expect }.encode();
        progress::spin(label, || self.route.send(&payload))
    }
}

impl Route {
    fn send(self, payload: &[u8]) -> Result<Report, Failure> {
        match self {
            Self::AdminSocket { dir, store_key, .. } => {
                let stream = socket::connect(&dir)
                    .map_err(|cause| Failure::io("reach the store's server", &cause))?;
                decode_reply(&exchange::ask(stream, &store_key, payload)?)
            }
            Self::User(mut client) => match client.call(&[b"SEALSTONE.ADMIN", payload])? {
                Reply::Bytes(reply) => decode_reply(&reply),
                Reply::Error(text) => Err(refusal(&client, &text)),
                _ => Err(not_administrable()),
            },
        }
    }
}

fn refusal(client: &Client, text: &str) -> Failure {
    match text.split(' ').next() {
        // The text for an unknown command quotes the request, which can hold a key.
        _ if text.starts_with("ERR unknown command") => not_administrable(),
        Some("TAMPERED") => Failure::new(Code::Tampered, text),
        Some("ROLLBACK" | "FENCED") => Failure::new(Code::NotFresh, text),
        _ => client.refusal(text),
    }
}

fn not_administrable() -> Failure {
    let message =
        "that server takes no such requests; check that it is `sealstone serve`, of this release";
    Failure::new(Code::Other, message)
}

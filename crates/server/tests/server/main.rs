//! The server on a Unix socket and on loopback, in this process.

mod access;
mod commands;
mod limits;
mod proofs;
mod transactions;

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread;

use sealstone::{Db, MemoryStorage};
use sealstone_server::{Limits, Server, Setup};
use sealstone_testkit::key;
use sealstone_testkit::resp::Client;

struct Served {
    server: Arc<Server>,
    db: Db,
    folder: tempfile::TempDir,
}

impl Served {
    fn new() -> Self {
        Self::with(|_| ())
    }

    fn with(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        let db = Db::builder().open_storage(MemoryStorage::new(), &key()).unwrap();
        Self::start(Server::new(limits, None, None).unwrap(), db)
    }

    fn start(server: Arc<Server>, db: Db) -> Self {
        server.set_up(Setup { store: Ok(db.clone()), tls: None, password: None }).unwrap();
        let (folder, serving) = (tempfile::tempdir().unwrap(), server.clone());
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        thread::spawn(move || serving.serve_unix(&listener));
        Self { server, db, folder }
    }

    fn client(&self) -> Client {
        Client::connect(&self.folder.path().join("socket"))
    }
}

//! A server in this process, on a Unix socket.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use sealstone::Db;
use sealstone_server::{Limits, Server, Setup};

/// It shuts down and closes its store when this is dropped.
pub struct Served {
    server: Arc<Server>,
    pub db: Db,
    pub socket: PathBuf,
}

impl Served {
    /// Its socket is in `folder`.
    pub fn start(db: Db, folder: &Path) -> Self {
        let mut limits = Limits::default();
        limits.string_cache_bytes = 1 << 20;
        let server = Server::new(limits, None, None).unwrap();
        server.set_up(Setup { store: Ok(db.clone()), tls: None, password: None }).unwrap();

        let socket = folder.join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        let serving = server.clone();
        thread::spawn(move || serving.serve_unix(&listener));
        Self { server, db, socket }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let removed = fs::remove_file(&self.socket);
        self.server.shut_down();
        let closed = self.db.close();
        if !thread::panicking() {
            removed.unwrap();
            closed.unwrap();
        }
    }
}

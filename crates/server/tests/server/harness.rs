//! A server on a Unix socket, over a store in memory.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use sealstone::{Db, MemoryStorage};
use sealstone_server::{Limits, Server, Setup};
use sealstone_testkit::resp::{Client, request};
use sealstone_testkit::{eventually, key};

pub struct Served {
    pub server: Arc<Server>,
    pub db: Db,
    folder: tempfile::TempDir,
}

impl Served {
    pub fn new() -> Self {
        Self::with_limits(|_| ())
    }

    pub fn with_limits(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        let db = Db::builder().open_storage(MemoryStorage::new(), &key()).unwrap();
        Self::start(Server::new(limits, None, None).unwrap(), db)
    }

    pub fn of(db: Db) -> Self {
        Self::start(Server::new(Limits::default(), None, None).unwrap(), db)
    }

    /// As the command has it. The test must then write only through clients.
    pub fn with_cache(db: Db) -> Self {
        let mut limits = Limits::default();
        limits.string_cache_bytes = 1 << 20;
        Self::start(Server::new(limits, None, None).unwrap(), db)
    }

    pub fn start(server: Arc<Server>, db: Db) -> Self {
        server.set_up(Setup { store: Ok(db.clone()), tls: None, password: None }).unwrap();

        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let serving = server.clone();
        thread::spawn(move || serving.serve_unix(&listener));
        Self { server, db, folder }
    }

    /// Serves `db` to new clients, in place of the earlier store.
    pub fn replace(&mut self, db: Db) {
        self.server.set_up(Setup { store: Ok(db.clone()), tls: None, password: None }).unwrap();
        self.db = db;
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.socket())
    }

    /// A new client that has sent `words`, and is now blocked.
    pub fn blocked_client(&self, words: &str) -> Client {
        let before = self.blocked_count();
        let mut client = self.client();
        client.send(&request(words.split(' ')));
        eventually(|| self.blocked_count() > before);
        client
    }

    pub fn blocked_count(&self) -> usize {
        info_field(&mut self.client(), "blocked_clients").parse().unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.server.shut_down();
    }
}

pub fn info_field(client: &mut Client, name: &str) -> String {
    let info = String::from_utf8(client.call_for_bytes("INFO").unwrap()).unwrap();
    let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("no {name} in {info}")).into()
}

/// The requests, each of which is words with spaces between them.
pub fn pipeline<'a>(requests: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    requests.into_iter().flat_map(|words| request(words.split(' '))).collect()
}

//! Servers on Unix sockets, which share a storage and an anchor.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use sealstone::{
    Builder, Db, DirectoryStorage, Error, ErrorKind, KeyProvider, MemoryStorage, Result, Storage,
};
use sealstone_server::failover::{Environment, Failover, Site};
use sealstone_server::{Limits, Server, Setup};
use sealstone_testkit::fakes::{Hooked, MemoryAnchor};
use sealstone_testkit::key;
use sealstone_testkit::resp::Client;

use crate::network::{Link, Remote};

/// So long that [`Failover::is_writer`] does not depend on how fast a test runs.
pub const TIMEOUT: Duration = Duration::from_secs(3600);
/// After a step that has found the anchor changed, so many more make up the timeout.
pub const STEPS_PER_TIMEOUT: usize = 5;

pub struct Cluster {
    pub storage: Arc<dyn Storage>,
    pub anchor: MemoryAnchor,
    pub builder: Builder,
    folder: tempfile::TempDir,
}

pub struct Node {
    pub server: Arc<Server>,
    pub failover: Arc<Failover>,
    pub to_anchor: Link,
    pub to_storage: Link,
    pub socket: PathBuf,
}

struct Machine {
    server: Arc<Server>,
    storage: Arc<dyn Storage>,
    to_storage: Link,
}

impl Cluster {
    pub fn new() -> Self {
        Self::on(MemoryStorage::new())
    }

    pub fn in_directory() -> (Self, tempfile::TempDir) {
        let dir = tempfile::tempdir().unwrap();
        (Self::on(DirectoryStorage::open(dir.path()).unwrap()), dir)
    }

    fn on(storage: impl Storage) -> Self {
        Self {
            storage: Arc::new(storage),
            anchor: MemoryAnchor::default(),
            builder: Db::builder().cache_size(0).upkeep_interval(Duration::from_secs(60)),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    pub fn start(&self, name: &str) -> Node {
        self.try_start(name, Some(TIMEOUT)).unwrap()
    }

    pub fn try_start(&self, name: &str, timeout: Option<Duration>) -> Result<Node> {
        let server = new_server();
        let to_anchor = Link::default();
        let to_storage = Link::default();
        let mut site = self.site(&server, &to_storage);
        let link = to_anchor.clone();
        site.anchor = Arc::new(Hooked::new(self.anchor.clone(), move |stage| link.passes(stage)));

        let failover = Arc::new(Failover::join(server.clone(), site, timeout)?);
        let socket = self.listen(name, &server);
        Ok(Node { server, failover, to_anchor, to_storage, socket })
    }

    pub fn site(&self, server: &Arc<Server>, to_storage: &Link) -> Site {
        let machine = Machine {
            server: server.clone(),
            storage: self.storage.clone(),
            to_storage: to_storage.clone(),
        };
        Site {
            builder: self.builder.clone(),
            anchor: Arc::new(self.anchor.clone()),
            environment: Box::new(machine),
        }
    }

    /// It takes the place of any earlier server of that name.
    pub fn listen(&self, name: &str, server: &Arc<Server>) -> PathBuf {
        let socket = self.folder.path().join(name);
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket).unwrap();
        let server = server.clone();
        thread::spawn(move || server.serve_unix(&listener));
        socket
    }
}

pub fn new_server() -> Arc<Server> {
    let server = Server::new(Limits::default(), None, None).unwrap();
    set_store(&server, Err(Error::new(ErrorKind::Unavailable, "not open yet"))).unwrap();
    server
}

pub fn set_store(server: &Server, store: Result<Db>) -> Result<()> {
    server.set_up(Setup { store, tls: None, password: None })
}

impl Node {
    pub fn client(&self) -> Client {
        Client::connect(&self.socket)
    }

    pub fn is_writer(&self) -> bool {
        self.failover.is_writer()
    }

    pub fn take_steps(&self, count: usize) {
        for _ in 0..count {
            self.failover.step();
        }
    }

    /// Returns how many steps it took.
    pub fn step_until_writer(&self) -> usize {
        for count in 1..1000 {
            self.failover.step();
            if self.is_writer() {
                return count;
            }
        }
        panic!("it does not take over");
    }

    pub fn alarm(&self) -> Option<ErrorKind> {
        self.server.status().alarm.map(|alarm| alarm.kind())
    }

    pub fn heal(&self) {
        self.to_anchor.heal();
        self.to_storage.heal();
    }

    /// Nothing of it reaches the storage or the anchor again.
    pub fn kill(&self) {
        self.to_anchor.cut();
        self.to_storage.cut();
        self.server.shut_down();
        let _ = self.failover.leave();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Environment for Machine {
    fn storage(&self) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Remote { link: self.to_storage.clone(), target: self.storage.clone() }))
    }

    fn key(&self) -> Arc<dyn KeyProvider> {
        Arc::new(key())
    }

    fn withdraw_store(&self, reason: Error) -> Result<()> {
        set_store(&self.server, Err(reason))
    }
}

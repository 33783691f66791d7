//! A real Redis, which keeps nothing on disk.

use std::path::PathBuf;

use super::launch::program;
use super::process::Process;
use crate::resp::Client;

/// It listens on a Unix socket, and is killed when this is dropped.
pub struct RedisServer {
    _process: Process,
    folder: tempfile::TempDir,
}

impl RedisServer {
    /// `options` are further arguments of `redis-server`, separated by spaces.
    pub fn start(options: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = program("redis-server");
        command.current_dir(folder.path()).args(["--save", "", "--unixsocket", "socket"]);
        command.args(["--bind", "127.0.0.1", "--port", "0"]).args(options.split_whitespace());
        let (process, _) = Process::until_it_says(&mut command, folder.path(), "Ready to accept");
        Self { _process: process, folder }
    }

    /// The path of its socket.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// A new connection.
    pub fn client(&self) -> Client {
        Client::connect(&self.socket())
    }
}

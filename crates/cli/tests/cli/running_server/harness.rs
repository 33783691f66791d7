//! A server with three users, and ways to reach and watch it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::{Signal, kill_process};
use sealstone_testkit::eventually;
use sealstone_testkit::resp::Client;
use sealstone_testkit::services::Process;

use crate::scratch::Scratch;

/// The top of a configuration file, for a store in `data`.
pub const BASE: &str = "dir = 'data'\nsocket = 'socket'\n";
pub const TLS: &str = "listen = '127.0.0.1:0'\ntls-cert = 'server.pem'\ntls-key = 'server.key'\n";
/// Each user's password is its name and `-secret`.
pub const USERS: &str = "\
[users.root]\nrole = 'admin'\npassword-file = 'root.password'\n\
[users.app]\nrole = 'writer'\npassword-file = 'app.password'\ndatabases = [0, 2]\n\
[users.guest]\nrole = 'reader'\npassword-file = 'guest.password'\n";
/// In place of `data`, this sends a command to the server as the administrator.
pub const AS_ADMIN: &str = "--server unix://root@socket --server-password-file root.password";

impl Scratch {
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Serves `data` to [`USERS`], with `more` in the configuration file.
    pub fn serve_users(&self, more: &str) -> Process {
        for user in ["root", "app", "guest"] {
            self.write(&format!("{user}.password"), format!("{user}-secret\n"));
        }
        self.write("config.toml", format!("{BASE}{more}\n{USERS}"));
        self.launch("exec", "serve --config config.toml", "listening on ").0
    }

    /// Sends `signal` to the server of [`Self::serve_users`].
    pub fn signal(&self, signal: Signal) {
        kill_process(self.launched_pid(), signal).unwrap();
    }

    pub fn log_in(&self, user: &str) -> Client {
        let mut client = self.client();
        client.expect(&format!("AUTH {user} {user}-secret => +OK"));
        client
    }
}

/// Waits for a line of the log that holds `words`, and returns the rest of the last such line.
#[track_caller]
pub fn await_log(server: &Process, words: &str) -> String {
    let rest = || Some(server.log().rsplit_once(words)?.1.split_once('\n')?.0.to_owned());
    eventually(|| rest().is_some());
    rest().unwrap()
}

pub fn tls_address(server: &Process) -> String {
    format!("127.0.0.1:{}", await_log(server, "listening on 127.0.0.1:"))
}

pub fn connect_to_metrics(server: &Process) -> TcpStream {
    TcpStream::connect(await_log(server, "serving metrics on ")).unwrap()
}

/// Sends `request` to the port of `--metrics`, and returns the response's code and body.
pub fn http(server: &Process, request: &str) -> (u16, String) {
    let mut stream = connect_to_metrics(server);
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

pub fn get(server: &Process, path: &str) -> (u16, String) {
    http(server, &format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n"))
}

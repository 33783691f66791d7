//! Clients that send random commands to whichever servers claim to be the writer.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;

use super::history::History;
use super::model::{Command, Key};
use crate::resp::Client;

/// So many of a server's clients only read. A failed write never drives them away from a deposed writer.
const READERS_PER_SERVER: usize = 1;
const CLIENTS_PER_SERVER: usize = 4;
const KEY_COUNT: usize = 4;
/// After a failure, so that writes with unknown outcomes stay few. The check's cost is exponential in them.
const PAUSE: Duration = Duration::from_millis(200);

/// A connection on which `ROLE` has said `master`.
pub struct WriterConnection(Client);

/// Some threads for each server. They end when this is dropped.
pub struct Clients {
    /// What they have seen.
    pub history: Arc<History>,
    is_stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl WriterConnection {
    /// The name and the password with which it logs in, if a server demands that.
    pub const LOGIN: &str = "tester";

    /// `None` unless a server listens at `socket`, and claims to be the writer.
    pub fn open(socket: &Path) -> Option<Self> {
        let mut client = Client::try_connect(socket).ok()?;
        if client.try_call(["PING"])?.starts_with("-NOAUTH") {
            client.try_call(["AUTH", Self::LOGIN, Self::LOGIN])?;
        }
        client.try_call(["ROLE"])?.starts_with("[master").then_some(Self(client))
    }

    /// Sends and records a command. Returns the reply, unless the outcome is unknown.
    pub fn call(&mut self, history: &History, key: Key, command: Command) -> Option<String> {
        history.record(key, command, || self.0.try_call(command.arguments(key)))
    }
}

impl Clients {
    /// Starts the threads. The seed decides each one's commands.
    pub fn start(sockets: &[PathBuf], seed: u64) -> Self {
        let mut clients =
            Self { history: Arc::default(), is_stopping: Arc::default(), threads: Vec::new() };
        let mut rng = Rng::with_seed(seed);
        for socket in sockets {
            for number in 0..CLIENTS_PER_SERVER {
                let mut worker = Worker {
                    socket: socket.clone(),
                    history: clients.history.clone(),
                    is_stopping: clients.is_stopping.clone(),
                    rng: rng.fork(),
                    only_reads: number < READERS_PER_SERVER,
                    last_seen: [0; KEY_COUNT],
                };
                clients.threads.push(thread::spawn(move || worker.run()));
            }
        }
        clients
    }

    /// Stops the threads, and reads every key from the writer at `socket`, so that a lost write shows.
    pub fn finish(mut self, socket: &Path) -> Arc<History> {
        self.is_stopping.store(true, SeqCst);
        for thread in self.threads.drain(..) {
            thread.join().unwrap();
        }
        let mut writer = WriterConnection::open(socket).expect("that is not the writer");
        for key in (0..KEY_COUNT).map(Key) {
            for command in [Command::Get, Command::Range] {
                writer.call(&self.history, key, command).expect("the writer has failed");
            }
        }
        self.history.clone()
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.is_stopping.store(true, SeqCst);
    }
}

struct Worker {
    socket: PathBuf,
    history: Arc<History>,
    is_stopping: Arc<AtomicBool>,
    rng: Rng,
    only_reads: bool,
    /// For each string, so that some of the comparisons succeed.
    last_seen: [u64; KEY_COUNT],
}

impl Worker {
    fn run(&mut self) {
        while !self.is_stopping.load(SeqCst) {
            if let Some(mut connection) = WriterConnection::open(&self.socket) {
                while !self.is_stopping.load(SeqCst) && self.call(&mut connection) {
                    thread::sleep(Duration::from_millis(1));
                }
            }
            thread::sleep(PAUSE);
        }
    }

    /// Returns whether the outcome is known.
    fn call(&mut self, connection: &mut WriterConnection) -> bool {
        let key = self.rng.usize(..KEY_COUNT);
        let new = self.rng.u64(..1 << 40);
        let kind_count = if self.only_reads { 2 } else { 8 };
        let command = match self.rng.u8(..kind_count) {
            0 => Command::Get,
            1 => Command::Range,
            2 => Command::Set(new),
            3 => Command::CompareAndSet { old: self.last_seen[key], new },
            4 => Command::Increment,
            5 => Command::Push(new),
            _ => Command::Pop,
        };

        let Some(reply) = connection.call(&self.history, Key(key), command) else { return false };
        match command {
            Command::Set(_) | Command::CompareAndSet { .. } => self.last_seen[key] = new,
            Command::Get | Command::Increment => {
                self.last_seen[key] = reply.trim_start_matches(':').parse().unwrap_or(0);
            }
            Command::Push(_) | Command::Pop | Command::Range => {}
        }
        true
    }
}

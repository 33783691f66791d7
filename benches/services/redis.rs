//! The server beside Redis with its append-only file, both under `redis-benchmark` on a Unix socket.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use sealstone::{Db, Durability};
use sealstone_server::{Limits, Server, Setup};
use sealstone_testkit::key;
use sealstone_testkit::services::{Process, program};

use crate::rounds::medians;

const ROUNDS: usize = 5;
/// The default of `sealstone serve`.
pub const STRING_CACHE_BYTES: usize = 256 << 20;
/// Every test of `redis-benchmark` but `SET` and `GET`, in an order in which each finds data.
const OTHER_TESTS: &str = "ping_inline ping_mbulk incr lpush rpush lpop rpop sadd hset spop zadd zpopmin \
    lrange_100 lrange_300 lrange_500 lrange_600 mset xadd";

/// A server in this process, on a new store.
pub struct Ours {
    server: Arc<Server>,
    pub socket: PathBuf,
}

/// Both servers, at one durability.
struct Pair {
    ours: Ours,
    theirs: PathBuf,
    _redis: Process,
    _folder: tempfile::TempDir,
}

impl Ours {
    pub fn start(folder: &Path, durability: Durability, string_cache_bytes: usize) -> Self {
        let socket = folder.join("ours");
        let listener = UnixListener::bind(&socket).unwrap();
        let store = Db::builder().durability(durability).open(folder.join("store"), &key());
        let mut limits = Limits::default();
        limits.string_cache_bytes = string_cache_bytes;
        let server = Server::new(limits, None, None).unwrap();
        server.set_up(Setup { store, tls: None, password: None }).unwrap();
        let serving = server.clone();
        thread::spawn(move || serving.serve_unix(&listener));
        Self { server, socket }
    }
}

impl Drop for Ours {
    fn drop(&mut self) {
        self.server.shut_down();
        self.server.db().unwrap().close().unwrap();
    }
}

impl Pair {
    fn start(durability: Durability, string_cache_bytes: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // With `no`, Redis hands each write to the system before it answers, and never syncs.
        let sync = if durability == Durability::Disk { "always" } else { "no" };
        let mut redis = program("redis-server");
        redis.current_dir(&folder).args(["--port", "0", "--unixsocket", "theirs", "--save", ""]);
        redis.args(["--appendonly", "yes", "--appendfsync", sync]);
        Self {
            ours: Ours::start(folder.path(), durability, string_cache_bytes),
            theirs: folder.path().join("theirs"),
            _redis: Process::until_it_says(&mut redis, folder.path(), "Ready to accept").0,
            _folder: folder,
        }
    }

    fn compare(&self, label: &str, arguments: &str) {
        let sockets = [&self.ours.socket, &self.theirs];
        let [ours, theirs] = medians(ROUNDS, |index| rate(sockets[index], arguments));
        println!("{label:28} {ours:10.0} {theirs:10.0} {:6.2}", ours / theirs);
    }
}

pub fn race() {
    println!(
        "\n50 clients, 1,000,000 keys, 100-byte values\n{:28} {:>10} {:>10} {:>6}",
        "", "Sealstone", "Redis", "ratio"
    );
    let pair = Pair::start(Durability::Os, STRING_CACHE_BYTES);
    for (pipeline, requests) in [(16, 1_000_000), (1, 200_000)] {
        for test in ["set", "get"] {
            pair.compare(
                &format!("{test}, pipeline {pipeline}"),
                &format!("-r 1000000 -t {test} -P {pipeline} -n {requests}"),
            );
        }
    }
    drop(pair);

    let pair = Pair::start(Durability::Os, 0);
    pair.compare("uncached set, pipeline 16", "-r 1000000 -t set -P 16 -n 1000000");
    pair.compare("uncached get, pipeline 16", "-r 1000000 -t get -P 16 -n 500000");
    pair.compare("uncached get, pipeline 1", "-r 1000000 -t get -n 200000");
    drop(pair);

    let pair = Pair::start(Durability::Os, STRING_CACHE_BYTES);
    for test in OTHER_TESTS.split_whitespace() {
        let requests = if test.starts_with("lrange") { 20_000 } else { 100_000 };
        pair.compare(test, &format!("-r 1000000 -t {test} -n {requests}"));
    }
    drop(pair);

    let pair = Pair::start(Durability::Disk, STRING_CACHE_BYTES);
    pair.compare("durable incr of one key", "-t incr -n 50000");
    pair.compare("durable set", "-r 1000000 -t set -n 50000");
}

fn rate(socket: &Path, arguments: &str) -> f64 {
    let mut command = program("redis-benchmark");
    command.arg("-s").arg(socket).args(["--csv", "-d", "100"]).args(arguments.split(' '));
    let table = String::from_utf8(command.output().unwrap().stdout).unwrap();
    table.lines().last().and_then(|row| row.split('"').nth(3)).unwrap().parse().unwrap()
}

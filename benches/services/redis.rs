//! The server beside Redis with its append-only file, both under `redis-benchmark` on a Unix socket.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread;

use sealstone::Db;
use sealstone_server::{Limits, Server, Setup};
use sealstone_testkit::key;
use sealstone_testkit::services::{Process, program};

use crate::rounds::medians;

const ROUNDS: usize = 7;

pub fn race() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, theirs, store] = ["ours", "theirs", "store"].map(|name| folder.path().join(name));
    let (server, listener) =
        (Server::new(Limits::default(), None, None).unwrap(), UnixListener::bind(&ours).unwrap());
    server.set_up(Setup { store: Db::open(store, &key()), tls: None, password: None }).unwrap();
    thread::spawn(move || server.serve_unix(&listener));
    // Like ours, it hands each write to the system before it answers.
    let mut redis = program("redis-server");
    redis.current_dir(&folder).args([
        "--port",
        "0",
        "--unixsocket",
        "theirs",
        "--save",
        "",
        "--appendonly",
        "yes",
    ]);
    let _redis = Process::until_it_says(&mut redis, folder.path(), "Ready to accept");

    println!(
        "\n50 clients, 1,000,000 keys, 100-byte values\n{:20} {:>10} {:>10} {:>6}",
        "", "Sealstone", "Redis", "ratio"
    );
    for (pipeline, requests) in [(16, 1_000_000), (1, 200_000)] {
        for test in ["set", "get"] {
            let words = format!("-t {test} -P {pipeline} -n {requests}");
            let [ours, theirs] = medians(ROUNDS, |index| rate([&ours, &theirs][index], &words));
            println!(
                "{:20} {ours:10.0} {theirs:10.0} {:6.2}",
                format!("{test}, pipeline {pipeline}"),
                ours / theirs
            );
        }
    }
}

fn rate(socket: &Path, words: &str) -> f64 {
    let mut command = program("redis-benchmark");
    command
        .arg("-s")
        .arg(socket)
        .args(["--csv", "-r", "1000000", "-d", "100"])
        .args(words.split(' '));
    let table = String::from_utf8(command.output().unwrap().stdout).unwrap();
    table.lines().last().and_then(|row| row.split('"').nth(3)).unwrap().parse().unwrap()
}

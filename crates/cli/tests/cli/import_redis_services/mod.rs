//! `import` from a real Redis. The tests serve the store, and compare what the two servers hold.

mod access;
mod changes;
mod types;

use sealstone_testkit::resp::{Client, Contents};
use sealstone_testkit::services::RedisServer;

use crate::Scratch;

/// The command that imports all of `redis` into `data`.
fn import_from(redis: &RedisServer) -> String {
    format!("import data unix://{}", redis.socket().display())
}

/// What clients see of the store in `data`.
fn imported(scratch: &Scratch) -> Contents {
    let (server, _) = scratch.serve("serve data --socket ours");
    let contents = Client::connect(&scratch.path("ours")).contents();
    assert!(server.terminate().success());
    contents
}

#[track_caller]
fn assert_same(scratch: &Scratch, redis: &RedisServer) {
    let ours = imported(scratch);
    let theirs = redis.client().contents();
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    for (key, value) in theirs {
        assert_eq!(ours[&key], value, "{key:?}");
    }
}

/// Runs each line as a command, which must succeed.
#[track_caller]
fn run(redis: &RedisServer, lines: &str) {
    let mut client = redis.client();
    for line in lines.trim().lines() {
        let reply = client.call(line.trim());
        assert!(!reply.starts_with('-'), "{line}: {reply}");
    }
}

/// Runs the Lua statements `body` for each `i` from 1 to `count`.
#[track_caller]
fn repeat(redis: &RedisServer, count: usize, body: &str) {
    let script = format!("local call = redis.call for i = 1, {count} do {body} end return 1");
    assert_eq!(
        redis.client().exchange(["EVAL", &script, "0"]).head.escape_ascii().to_string(),
        ":1"
    );
}

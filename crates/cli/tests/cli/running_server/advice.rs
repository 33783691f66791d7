//! What a command says when it is used in the wrong way or place.

use rustix::process::Signal;
use sealstone_testkit::eventually;

use super::harness::{AS_ADMIN, TLS, await_log, tls_address};
use crate::scratch::Scratch;

#[test]
fn a_replica_sends_the_writers_work_to_the_writer() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    let _server = scratch.serve_users("replica = true");
    let backup = format!("backup {}", scratch.path("copy").display());
    let add_key = "key add --new-key-file key";
    for command in [&backup, "compact", "heartbeat", "reencrypt", add_key, "key rotate"] {
        scratch.fails(&format!("{command} {AS_ADMIN}"), 6, "this server is a replica; send ");
    }
    for command in ["key list", "stats", "verify"] {
        scratch.ok(&format!("{command} {AS_ADMIN}"));
    }
}

#[test]
fn a_locked_store_points_to_the_ways_beside_its_server() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("");
    scratch.log_in("app").expect("SET a 1 => +OK");
    scratch.fails("get data a", 6, "with --replica");
    scratch.fails("get data a", 6, "with --server URL");
    assert_eq!(scratch.ok("get data a --replica"), "1\n");
}

#[test]
fn a_failed_handshake_names_the_option_that_is_missing() {
    let scratch = Scratch::with_pki();
    let server = scratch.serve_users(TLS);
    let rest = format!("root@{} --server-password-file root.password", tls_address(&server));
    scratch.fails(&format!("stats --server rediss://{rest}"), 6, "--server-ca");
    scratch.fails(&format!("stats --server redis://{rest}"), 6, "rediss://");
}

#[test]
fn a_backup_inside_the_store_gets_a_note() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    let has_note = |copy: &str| {
        let ran = scratch.feed(&format!("backup data {copy}"), b"");
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.err.contains("inside the store's directory")
    };
    assert!(has_note("./data/inner") && !has_note("data-copy"));
    let _server = scratch.serve_users("");
    assert!(has_note("data/second") && !has_note("data/../third"));
}

#[test]
fn a_file_that_redis_has_saved_is_recognised() {
    let scratch = Scratch::new();
    let files: [&[u8]; 3] = [
        b"REDIS0012\xfa\x09redis-ver\x058.0.0",
        b"VALKEY080\xfa\x0avalkey-ver\x059.0.0",
        b"*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n",
    ];
    for contents in files {
        scratch.write("dump", contents);
        scratch.fails("import data dump", 2, "start a Redis on it");
    }
    scratch.write("table.csv", "REDIS0012,value\na,1\n");
    scratch.ok("import data table.csv --key-field REDIS0012");
}

#[test]
fn a_server_that_cannot_close_its_store_speaks_of_no_command() {
    let scratch = Scratch::new();
    let server = scratch.serve_users("anchor = 'file:anchor'");
    scratch.ok("backup data copy --anchor file:anchor");
    scratch.ok("restore copy successor --anchor file:anchor");
    scratch.log_in("app").expect("SET a 1 => -FENCED");
    scratch.signal(Signal::TERM);
    eventually(|| await_log(&server, "\nsealstone: ").contains("fenced"));
    assert!(!server.log().contains("the command's changes"), "{}", server.log());
}

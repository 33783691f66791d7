//! The log, the metrics and the health check, and the alarms that must reach all three.

use std::fs;
use std::io::Write;

use sealstone_testkit::eventually;
use sealstone_testkit::services::Process;
use serde_json::Value;

use super::harness::{await_log, connect_to_metrics, get, http};
use crate::scratch::Scratch;

fn serve(scratch: &Scratch, options: &str) -> Process {
    scratch.serve(&format!("serve data --socket socket --metrics 127.0.0.1:0 {options}")).0
}

fn metric(server: &Process, name: &str) -> f64 {
    let (_, page) = get(server, "/metrics");
    let value = page.lines().find_map(|line| line.strip_prefix(&format!("sealstone_{name} ")));
    value.expect(name).parse().unwrap()
}

/// Waits until an alarm of `kind` shows everywhere. `counter` is the metric that counts it.
#[track_caller]
fn await_alarm(scratch: &Scratch, server: &Process, kind: &str, counter: &str) {
    eventually(|| metric(server, "alarm") == 1.0);
    assert!(metric(server, counter) >= 1.0);
    assert_eq!(metric(server, "healthy"), 0.0);
    assert_eq!(get(server, "/health"), (503, format!("{kind}\n")));
    await_log(server, "ERROR sealstone::server");
    let info = scratch.client().call("INFO").to_lowercase();
    assert!(info.contains(&format!("alarm:{}", kind.to_lowercase())), "{info}");
}

#[test]
fn metrics_count_the_work_and_neither_they_nor_the_log_show_any_data() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1 --keyspace private-keyspace");
    let server = serve(&scratch, "--log-level debug");
    let mut client = scratch.client();
    client.expect("SET private-key private-value => +OK\nINCR private-key => -ERR");
    scratch.ok("compact data");
    scratch.ok("compact data --prefix private- --keyspace private-keyspace");
    scratch.fails("stats data --keyspace private-typo", 2, "no such keyspace");

    assert_eq!(get(&server, "/health?from=test"), (200, "ok\n".into()));
    for (name, value) in [
        ("healthy", 1.0),
        ("alarm", 0.0),
        ("connected_clients", 1.0),
        ("commands_total", 2.0),
        ("error_replies_total", 1.0),
    ] {
        eventually(|| metric(&server, name) == value);
    }
    assert!(metric(&server, "store_committed_bytes_total") >= 24.0);

    let (_, page) = get(&server, "/metrics");
    assert!(server.log().contains("DEBUG"), "{}", server.log());
    assert!(!page.contains("private") && !server.log().contains("private"), "{}", server.log());

    let reference = include_str!("../../../../../docs/reference/monitoring.md");
    for line in page.lines().filter_map(|line| line.strip_prefix("sealstone_")) {
        let (name, _) = line.split_once(' ').unwrap();
        assert!(reference.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

#[test]
fn every_line_of_a_json_log_is_json_and_the_level_chooses_the_events() {
    let scratch = Scratch::new();
    let server = serve(&scratch, "--log-format json");
    scratch.ok("heartbeat data");
    let log = server.log();
    let lines =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let request = lines.iter().find(|line| line["request"] == "heartbeat").unwrap();
    assert_eq!(request["level"], "INFO");
    humantime::parse_rfc3339(request["timestamp"].as_str().unwrap()).unwrap();
    drop(server);

    let server = serve(&scratch, "--log-level warn");
    scratch.ok("heartbeat data");
    assert!(!server.log().contains("INFO"), "{}", server.log());
    assert!(server.log().contains("sealstone: listening on \"socket\"\n"), "{}", server.log());
}

#[test]
fn tampering_that_a_client_or_verify_meets_raises_the_alarm() {
    let meet_as_client = |scratch: &Scratch| scratch.client().expect("GET a => -TAMPERED");
    let meet_in_verify = |scratch: &Scratch| scratch.fails("verify data", 4, "tampered");
    for meet in [meet_as_client, meet_in_verify] {
        let scratch = Scratch::new();
        scratch.ok("put data a value");
        scratch.flip_table_bit("data", 66);
        let server = serve(&scratch, "");
        assert_eq!(get(&server, "/health").0, 200);
        meet(&scratch);
        await_alarm(&scratch, &server, "Tampered", "tampered_total");
    }
}

#[test]
fn tampering_that_a_compaction_meets_raises_the_alarm() {
    let scratch = Scratch::new();
    scratch.ok("put data m value");
    scratch.flip_table_bit("data", 66);
    let server = serve(&scratch, "--write-buffer 1KiB");

    // The new tables overlap the damaged one, so a compaction must read it.
    let mut client = scratch.client();
    let value = "v".repeat(2000);
    let has_failed = || server.log().contains("the store takes no more writes");
    eventually(|| {
        client.call(&format!("MSET a {value} z {value}"));
        has_failed()
    });
    await_alarm(&scratch, &server, "Tampered", "tampered_total");
}

#[test]
fn an_idle_writer_learns_that_it_is_fenced() {
    let scratch = Scratch::new();
    let server = serve(&scratch, "--anchor file:anchor --anchor-check-interval 50ms");
    scratch.ok("backup data copy --anchor file:anchor");
    scratch.ok("restore copy successor --anchor file:anchor");
    await_alarm(&scratch, &server, "Fenced", "fenced_total");
}

#[test]
fn a_replica_is_unhealthy_while_it_cannot_refresh_and_alarmed_by_a_rollback() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1 --anchor file:anchor");
    scratch.copy("data", "old");
    scratch.ok("put data a 2 --anchor file:anchor");
    let server = serve(&scratch, "--replica --anchor file:anchor");
    assert_eq!(metric(&server, "replica"), 1.0);

    // A link to a directory takes the anchor's place in one step, and makes it unreadable.
    fs::create_dir(scratch.path("obstacle")).unwrap();
    std::os::unix::fs::symlink("obstacle", scratch.path("link")).unwrap();
    fs::copy(scratch.path("anchor"), scratch.path("saved")).unwrap();
    fs::rename(scratch.path("link"), scratch.path("anchor")).unwrap();
    eventually(|| get(&server, "/health").0 == 503);
    fs::rename(scratch.path("saved"), scratch.path("anchor")).unwrap();
    eventually(|| get(&server, "/health").0 == 200);

    // The old manifest is put in first, so that the replica never sees a store without one.
    let old_files = sealstone_testkit::folder::image(&scratch.path("old"));
    let new_files = scratch.files("data");
    for (name, bytes) in
        old_files.iter().filter(|(name, _)| !scratch.path("data").join(name).exists())
    {
        scratch.write(&format!("data/{name}"), bytes);
    }
    for file in new_files.iter().filter(|file| file.extension() == Some("manifest".as_ref())) {
        fs::remove_file(file).unwrap();
    }
    await_alarm(&scratch, &server, "Rollback", "rollbacks_total");
}

#[test]
fn slow_and_malformed_requests_do_not_keep_the_health_check_out() {
    let scratch = Scratch::new();
    let server = serve(&scratch, "");
    let mut slow_clients = Vec::new();
    for _ in 0..100 {
        let mut stream = connect_to_metrics(&server);
        stream.write_all(b"GET /hea").unwrap();
        slow_clients.push(stream);
    }
    assert_eq!(get(&server, "/health").0, 200);

    assert_eq!(get(&server, "/").0, 404);
    assert_eq!(http(&server, "HEAD /health HTTP/1.0\r\n\r\n"), (200, String::new()));
    assert_eq!(http(&server, "POST /health HTTP/1.1\r\n\r\n").0, 405);
    assert_eq!(http(&server, "*1\r\n$4\r\nPING\r\n").0, 400);
    let endless = format!("GET /{}", "a".repeat((32 << 10) - "GET /".len()));
    assert_eq!(http(&server, &endless).0, 400);
}

//! An anchor in an etcd with a small quota, as a user who may only read and write its key.

use sealstone::{Anchor, ConnectionOptions, ErrorKind};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::services::{EtcdServer, Gateway, Message, Reply};
use sealstone_testkit::{assert_refused, eventually};
use serde_json::json;

use crate::anchors::support::{anchored, open, value};
use crate::warnings::warnings;

const QUOTA_BYTES: u64 = 2 << 20;
/// Over one and a half times as many as fill that quota.
const MANY_COMMITS: usize = 11_000;

fn warnings_of(port: u16) -> Vec<String> {
    warnings(&format!("etcd at 127.0.0.1:{port} "))
}

#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn a_warning_comes_in_good_time_and_the_advice_for_a_full_etcd_works() {
    let server = EtcdServer::with_quota(QUOTA_BYTES);
    let anchor = server.client().anchor("anchors/db").unwrap();
    let disk = Disk::new(0);
    let db = open(&anchored(&anchor).write_buffer_size(4 << 20), &disk).unwrap();
    let mut unwarned_commits = 0;
    let mut commits = 0;
    let error = loop {
        unwarned_commits += usize::from(warnings_of(server.port).is_empty());
        match db.put("count", commits.to_string()) {
            Ok(()) => commits += 1,
            Err(error) => break error,
        }
        assert!(commits < MANY_COMMITS);
    };
    assert!(
        (commits / 3..commits * 3 / 4).contains(&unwarned_commits),
        "{unwarned_commits} of {commits}"
    );
    let warning = &warnings_of(server.port)[0];
    assert!(warning.contains("etcd is filling up"));
    assert!(warning.contains("--auto-compaction-retention"));
    assert!(server.has_whole_history());
    assert_refused(Err::<(), _>(error), ErrorKind::Indeterminate, "etcdctl alarm disarm");

    let revision = anchor.read().unwrap().unwrap().version.to_string();
    assert_eq!(
        server.call("kv/compaction", json!({ "revision": revision, "physical": true })).0,
        200
    );
    assert_eq!(server.call("maintenance/defragment", json!({})).0, 200);
    let mut alarm = server.call("maintenance/alarm", json!({})).1["alarms"][0].take();
    alarm["action"] = json!("DEACTIVATE");
    assert_eq!(server.call("maintenance/alarm", alarm).0, 200);
    eventually(|| db.put("after", "1").is_ok());
    assert_eq!(value(&db, "count"), Some(commits.to_string()));
}

#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn with_compaction_it_never_fills_up() {
    let server = EtcdServer::with_quota(QUOTA_BYTES);
    let anchor = server.client().compact_history(100).anchor("anchors/db").unwrap();
    let builder = anchored(&anchor).write_buffer_size(4 << 20);
    let disk = Disk::new(0);
    assert!(warnings_of(server.port).is_empty());
    let db = open(&builder, &disk).unwrap();
    for number in 1..=MANY_COMMITS {
        db.put("count", number.to_string()).unwrap();
    }
    db.close().unwrap();
    assert_eq!(warnings_of(server.port), [""; 0]);
    assert_eq!(value(&open(&builder, &disk).unwrap(), "count"), Some(MANY_COMMITS.to_string()));
}

/// Newer versions keep the status and compaction for root. A proxy plays that part.
#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn a_user_who_may_neither_compact_nor_see_the_status_is_warned_too() {
    for (denied, expected) in [
        (&["/status", "/compaction"][..], "etcd is filling up"),
        (&["/status", "/compaction", "/metrics"], "no warning will come"),
    ] {
        let server = EtcdServer::with_quota(QUOTA_BYTES);
        let port = server.plain_port;
        let gateway = Gateway::start(move |request, _| {
            if denied.iter().any(|path| request.target().ends_with(path)) {
                let body = json!({ "message": "etcdserver: permission denied" });
                return Reply::With(Message::response(403, &body));
            }
            Reply::With(request.send_to(port))
        });
        let etcd = server.client_at(&[gateway.port], &ConnectionOptions::new());
        let anchor = etcd.compact_history(0).anchor("anchors/db").unwrap();
        assert!(warnings_of(gateway.port).is_empty());
        let mut version = None;
        for _ in 0..1001 {
            version = anchor.swap(version, &"x".repeat(900)).unwrap();
        }
        let warnings = warnings_of(gateway.port);
        let count = |words| warnings.iter().filter(|warning| warning.contains(words)).count();
        assert_eq!([count("history is not compacted"), count(expected)], [1, 1], "{warnings:?}");
    }
}

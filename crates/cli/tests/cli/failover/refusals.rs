//! Set-ups in which a takeover could lose an acknowledged write.

use crate::running_server::harness::AS_ADMIN;
use crate::scratch::Scratch;

/// Nothing listens there, and each refusal comes before the first request.
const ETCD: &str = "--anchor etcd://127.0.0.1:1/anchor";

#[test]
fn a_set_up_that_could_lose_a_write_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    for (options, reason) in [
        ("data".into(), "needs an anchor"),
        ("data --anchor file:anchor".into(), "a file cannot"),
        ("data --anchor tpm://0x01500020".into(), "a TPM"),
        (format!("data {ETCD} --durability disk"), "leave --durability out"),
        (format!("s3://bucket/db {ETCD} --wal-dir wal"), "leave --wal-dir out"),
        (format!("data {ETCD} --volume"), "leave --volume out"),
        (format!("data {ETCD} --replica"), "leave --replica out"),
    ] {
        for failover in ["--standby", "--failover-after 10s"] {
            scratch.fails(&format!("serve {options} --socket socket {failover}"), 2, reason);
        }
    }
    assert_eq!(scratch.files("."), [scratch.path("./key")]);
}

#[test]
fn a_server_without_failover_is_not_promoted() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("");
    scratch.fails(&format!("promote {AS_ADMIN}"), 2, "start it with --standby");
    let as_writer = "--server unix://app@socket --server-password-file app.password";
    scratch.fails(&format!("promote {as_writer}"), 2, "NOPERM");
}

use std::fs;

use sealstone_testkit::services::{EtcdServer, VaultServer};

use crate::{Scratch, keys};

#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn an_anchor_in_etcd_catches_a_rollback() {
    let (mut server, mut scratch) = (EtcdServer::start(), Scratch::new());
    scratch.1 = server.variables();
    let url = format!("etcd://127.0.0.1:{}/anchors/db", server.port);
    keys::an_anchor_catches_a_rollback(&scratch, &url);
    server.stop();
    scratch.fails(&format!("get db a --anchor {url}"), 6, "cannot reach etcd");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn vault_keeps_the_anchor_the_key_and_the_data_keys() {
    let (server, mut scratch) = (VaultServer::start(), Scratch::new());
    scratch.1 = server.variables();
    keys::an_anchor_catches_a_rollback(&scratch, "vault://secret/db/anchor");

    fs::write(scratch.path("words"), "this host").unwrap();
    let (key, source) = ("--key-url vault://transit/store", "--data-keys vault://secret/keys");
    let cached = format!("{source} --data-key-cache cache --cache-passphrase-file words");
    scratch.ok(&format!("put kept a 1 {key} {cached}"));
    let slots = scratch.ok(&format!("key add kept --new-key-file key {key} {cached}"));
    assert_eq!(slots, "vault-transit\ttransit/store\nroot-key\n");

    server.post("sys/seal", serde_json::json!({}));
    scratch.fails(&format!("get kept a {key} {cached}"), 6, "sealed");
    scratch.fails(&format!("get kept a {source}"), 6, "sealed");
    assert_eq!(scratch.ok(&format!("get kept a {cached}")), "1\n");
}

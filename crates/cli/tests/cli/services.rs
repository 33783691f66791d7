//! The command against a real etcd and a real Vault.

use std::net::TcpListener;
use std::{fs, thread};

use sealstone::{Anchor, AnchorSettings};
use sealstone_testkit::eventually;
use sealstone_testkit::resp::Client;
use sealstone_testkit::services::{EtcdServer, Pod, Process, VaultServer};
use serde_json::json;

use crate::scratch::Scratch;
use crate::{erasure, expiry, keys};

#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn an_anchor_in_etcd_catches_a_rollback() {
    let mut server = EtcdServer::start();
    let mut scratch = Scratch::new();
    scratch.set_variables(server.variables());
    let url = format!("etcd://127.0.0.1:{}/anchors/db", server.port);
    keys::an_anchor_catches_a_rollback(&scratch, &url);
    server.stop();
    scratch.fails(&format!("get db a --anchor {url}"), 6, "cannot reach etcd");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn vault_keeps_the_anchor_the_key_and_the_data_keys() {
    let server = VaultServer::start();
    let mut scratch = Scratch::new();
    scratch.set_variables(server.variables());
    keys::an_anchor_catches_a_rollback(&scratch, "vault://secret/db/anchor");

    fs::write(scratch.path("words"), "this host").unwrap();
    let key = "--key-url vault://transit/store";
    let source = "--data-keys vault://secret/keys";
    let cached = format!("{source} --data-key-cache cache --cache-passphrase-file words");
    scratch.ok(&format!("put kept a 1 {key} {cached}"));
    let slots = scratch.ok(&format!("key add kept --new-key-file key {key} {cached}"));
    assert_eq!(slots, "vault-transit\ttransit/store\nroot-key\n");

    server.post("sys/seal", json!({}));
    scratch.fails(&format!("get kept a {key} {cached}"), 6, "sealed");
    scratch.fails(&format!("get kept a {source}"), 6, "sealed");
    assert_eq!(scratch.ok(&format!("get kept a {cached}")), "1\n");
}

#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn it_warns_of_an_etcd_that_fills_up_and_compacts_it_only_when_asked() {
    let server = EtcdServer::with_quota(4 << 20);
    let mut scratch = Scratch::new();
    scratch.set_variables(server.variables());
    let put = format!("put db a 1 --anchor etcd://127.0.0.1:{}/anchors/db", server.port);
    let notes = |scratch: &Scratch| {
        let ran = scratch.feed(&put, b"");
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.err
    };
    assert!(!notes(&scratch).contains("etcd"));

    let other = server.client().anchor("anchors/other").unwrap();
    let mut version = None;
    eventually(|| {
        for _ in 0..100 {
            version = other.swap(version, &"x".repeat(1000)).unwrap();
        }
        notes(&scratch).contains("sealstone: etcd is filling up")
    });
    assert!(notes(&scratch).contains("--auto-compaction-retention"));
    assert!(server.has_whole_history());

    scratch.set_variable("SEALSTONE_ETCD_KEEP_REVISIONS", "yes");
    scratch.fails(&put, 2, "no whole number");
    scratch.set_variable("SEALSTONE_ETCD_KEEP_REVISIONS", "100");
    eventually(|| !notes(&scratch).contains("etcd"));
    assert!(!server.has_whole_history());
}

#[test]
#[ignore = "needs etcd: cargo xtask services"]
fn the_settings_for_an_enclave_ask_for_compaction_only_with_the_variable() {
    let server = EtcdServer::start();
    let user = server.variables().pop().unwrap().1;
    let mut variables = json!({ "ETCDCTL_USER": user });
    let swap_thrice = |key: &str, variables: &serde_json::Value| {
        let endpoints = [format!("127.0.0.1:{}", server.plain_port)];
        let stored =
            json!({ "etcd": { "endpoints": endpoints, "key": key, "variables": variables } });
        let anchor =
            AnchorSettings::from_json(stored.to_string().as_bytes()).unwrap().anchor().unwrap();
        let mut version = None;
        for _ in 0..3 {
            version = anchor.swap(version, "value").unwrap();
            assert!(version.is_some());
        }
    };
    swap_thrice("anchors/a", &variables);
    assert!(server.has_whole_history());
    variables["SEALSTONE_ETCD_KEEP_REVISIONS"] = json!("1");
    swap_thrice("anchors/b", &variables);
    assert!(!server.has_whole_history());
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_command_logs_in_to_vault_once_with_approle_or_kubernetes() {
    const URLS: &str = "--key-url vault://transit/store --data-keys vault://secret/keys --anchor vault://secret/db";
    let server = VaultServer::start();
    let mut scratch = Scratch::new();
    let mut common = server.variables();
    common.push(("VAULT_TOKEN", "ignored".into()));

    let [role_id, secret_id] = server.app_role(json!({ "secret_id_num_uses": 2 }));
    scratch.set_variables(common.clone());
    scratch.set_variable("SEALSTONE_VAULT_ROLE_ID", role_id);
    scratch.fails(&format!("put db a 1 {URLS}"), 2, "has no secret ID");
    scratch.set_variable("SEALSTONE_VAULT_SECRET_ID", secret_id.clone());
    scratch.ok(&format!("put db a 1 {URLS}"));
    fs::write(scratch.path("secret-id"), secret_id + "\n").unwrap();
    scratch.set_variable("SEALSTONE_VAULT_SECRET_ID_FILE", "secret-id");
    scratch.fails(&format!("get db a {URLS}"), 2, "set just one");
    scratch.set_variable("SEALSTONE_VAULT_SECRET_ID", String::new());
    assert_eq!(scratch.ok(&format!("get db a {URLS}")), "1\n");
    scratch.fails(&format!("get db a {URLS}"), 6, "refused to log in at auth/approle");

    let pod = Pod::admitted_to(&server, "cluster");
    scratch.set_variables(common);
    scratch.set_variable("SEALSTONE_VAULT_KUBERNETES_ROLE", "store");
    scratch.set_variable(
        "SEALSTONE_VAULT_KUBERNETES_TOKEN_FILE",
        pod.token_file.display().to_string(),
    );
    scratch.set_variable("SEALSTONE_VAULT_AUTH_MOUNT", "cluster");
    assert_eq!(scratch.ok(&format!("get db a {URLS}")), "1\n");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_server_outlives_the_replacement_of_its_secret_id_and_locks_no_role_out() {
    let server = VaultServer::start();
    let mut scratch = Scratch::new();
    let [role_id, secret_id] = server.app_role(json!({ "secret_id_num_uses": 1 }));
    fs::write(scratch.path("secret-id"), secret_id).unwrap();
    scratch.set_variables(server.variables());
    scratch.set_variable("SEALSTONE_VAULT_ROLE_ID", role_id);
    scratch.set_variable("SEALSTONE_VAULT_SECRET_ID_FILE", "secret-id");
    let (_process, _) = scratch.serve("serve db --socket socket --anchor vault://secret/db");
    let mut client = Client::connect(&scratch.path("socket"));

    // The secret ID is used up. At the shortest pause between logins, 12 seconds are enough for more
    // than five failed ones, after which Vault would lock the role out.
    server.revoke_logins("approle");
    for _ in 0..12 {
        assert_ne!(client.call("SET a 1"), "+OK");
        thread::sleep(std::time::Duration::from_secs(1));
    }
    let fresh = server.post("auth/approle/role/store/secret-id", json!({}));
    fs::write(scratch.path("secret-id"), fresh["data"]["secret_id"].as_str().unwrap()).unwrap();
    eventually(|| client.call("SET a 1") == "+OK");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn erasing_a_secret_in_vault_reaches_every_copy() {
    let server = VaultServer::start();
    let mut scratch = Scratch::new();
    scratch.set_variables(server.variables());
    scratch.set_variable("SEALSTONE_SECRETS", "vault://secret/erasable");
    erasure::erasure_reaches_every_copy(&scratch);

    let mistyped = "--secrets vault://secret/erasible";
    scratch.fails(&format!("get data card --keyspace bo {mistyped}"), 3, "not the one");
    scratch.fails(&format!("keyspace erase data bo {mistyped}"), 3, "not the one");
    scratch.fails(&format!("keyspace set data cy --erasable {mistyped}"), 3, "not the source");
    assert_eq!(scratch.ok("get data card --keyspace bo"), "5555\n");

    server.post("sys/seal", json!({}));
    scratch.fails("get data card --keyspace bo", 6, "sealed");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn vaults_clock_refuses_a_time_beyond_its_slack_until_that_is_reset() {
    let server = VaultServer::start();
    let mut scratch = Scratch::new();
    scratch.set_variables(server.variables());
    scratch.set_variable("SEALSTONE_TRUSTED_CLOCK", "vault");
    scratch.ok("put data session ada --ttl 1d");
    assert_eq!(scratch.ok("get data session"), "ada\n");

    expiry::move_time_ahead(&scratch, "2d");
    scratch.fails("get data session", 6, "sealstone reset-time DIR");
    scratch.fails("get data session --clock-slack 3d", 1, "not found");
    scratch.ok("reset-time data");
    assert_eq!(scratch.ok("get data session"), "ada\n");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    scratch.set_variable("VAULT_ADDR", format!("https://{}", silent.local_addr().unwrap()));
    thread::spawn(move || silent.incoming().for_each(drop));
    scratch.fails("get data session", 6, "trusted clock gives no reading");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_follower_waits_out_an_outage_of_its_anchor() {
    let server = VaultServer::start();
    let mut scratch = Scratch::new();
    scratch.set_variables(server.variables());
    scratch.set_variable("SEALSTONE_ANCHOR", "vault://secret/anchor");
    scratch.ok("init data --retain-changes 1MiB");
    scratch.ok("put data before 1");
    let mut command = scratch.command("changes data --since oldest --follow");
    let (follower, _) = Process::until_it_says(&mut command, scratch.dir(), "before");

    server.post("sys/seal", json!({}));
    eventually(|| follower.log().contains("the feed waits"));
    server.unseal();
    scratch.ok("put data after 2");
    eventually(|| follower.log().contains(r#""key":"after""#));
    assert!(follower.terminate().success());
}

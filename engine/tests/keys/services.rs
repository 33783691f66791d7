//! Key slots and data keys in a real Vault.

use sealstone::{DataKeySource, ErrorKind, KeyProvider, SecretSource, StoreId};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Service, data_keys_of};
use sealstone_testkit::services::{KvCopy, Standby, VaultServer};
use sealstone_testkit::{assert_refused, key, tiny};
use serde_json::json;

use super::support::{assert_filled, fill, open, root};
use super::{slots, sources};

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_transit_key_opens_a_store_until_it_is_removed() {
    let server = VaultServer::start();
    server.post("transit/keys/derived", json!({ "derived": true }));
    let plain = server.client().key("transit", "store").unwrap();
    let derived = server.client().key("transit", "derived").unwrap();
    slots::a_removed_key_opens_nothing_later(&plain, &derived);
    slots::a_removed_key_opens_nothing_later(&derived, &root(1));

    let secret = sealstone::platform::SecretKey::generate().unwrap();
    let slot = plain.wrap(&secret, b"one store").unwrap();
    assert!(plain.unwrap(&slot, b"another store").unwrap().is_none());
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_store_follows_the_rotation_of_its_transit_key() {
    let server = VaultServer::start();
    let disk = Disk::new(0);
    let transit = server.client().key("transit", "store").unwrap();
    let db = open(&tiny(), &disk, &transit).unwrap();
    fill(&db, "a").unwrap();
    let old = Disk::holding(&disk.image());
    server.post("transit/keys/store/rotate", json!({}));
    db.rotate_keys(&[&transit]).unwrap();
    db.close().unwrap();
    server.post("transit/keys/store/config", json!({ "min_decryption_version": 2 }));
    assert_refused(open(&tiny(), &old, &transit), ErrorKind::WrongKey, "too old");
    assert_filled(&open(&tiny(), &disk, &transit).unwrap(), "a");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn an_unreachable_key_is_no_wrong_key_and_a_mistyped_one_is_not_created() {
    let server = VaultServer::start();
    let disk = Disk::new(0);
    let vault = server.client();
    let token = server.token();
    vault.set_token(&server.root_token).unwrap();
    assert_refused(
        open(&tiny(), &disk, &vault.key("transit", "stroe").unwrap()),
        ErrorKind::Unavailable,
        "not found",
    );
    assert_eq!(server.call("GET", "transit/keys/stroe", json!({})).0, 404);
    assert_eq!(disk.changes(), 0);

    let transit = vault.key("transit", "store").unwrap();
    vault.set_token(&token).unwrap();
    let db = open(&tiny(), &disk, &transit).unwrap();
    server.post("sys/seal", json!({}));
    assert_refused(open(&tiny(), &disk, &transit), ErrorKind::Unavailable, "sealed");
    assert_refused(db.rotate_keys(&[&transit]), ErrorKind::Unavailable, "sealed");
    server.unseal();
    server.post("auth/token/revoke", json!({ "token": token }));
    assert_refused(open(&tiny(), &disk, &transit), ErrorKind::Unavailable, "403");
    fill(&db, "a").unwrap();
    db.close().unwrap();
    vault.set_token(&server.token()).unwrap();
    assert_filled(&open(&tiny(), &disk, &transit).unwrap(), "a");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_retired_key_is_destroyed_in_vault() {
    let server = VaultServer::start();
    let disk = Disk::new(0);
    let source = server.client().data_keys("secret", "keys").unwrap();
    sources::dropped_keys_are_gone_and_backups_keep_theirs(&source);

    let db = open(&tiny().data_keys(source), &disk, &key()).unwrap();
    let (store, ids) = data_keys_of(&disk.image());
    let statuses = || {
        ["data", "metadata"].map(|route| {
            server.call("GET", &format!("secret/{route}/keys/{store}/{}", ids[0]), json!({})).0
        })
    };
    assert_eq!(statuses(), [200; 2]);
    db.reencrypt().unwrap();
    assert_eq!(statuses(), [404; 2]);
    let elsewhere = tiny().data_keys(server.client().data_keys("secret", "other").unwrap());
    assert_refused(open(&elsewhere, &disk, &key()), ErrorKind::WrongKey, "secret/other");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn data_keys_wait_out_a_sealed_vault_and_a_revoked_token() {
    let server = VaultServer::start();
    let vault = server.client();
    let token = server.token();
    let source = vault.data_keys("secret", "keys").unwrap();
    sources::an_outage_loses_nothing(source.clone(), 3, "sealed", |state| match state {
        Service::Down => drop(server.post("sys/seal", json!({}))),
        Service::Up => server.unseal(),
    });
    vault.set_token(&token).unwrap();
    sources::an_outage_loses_nothing(source, 0, "403", |state| match state {
        Service::Down => drop(server.post("auth/token/revoke", json!({ "token": token }))),
        Service::Up => vault.set_token(&server.token()).unwrap(),
    });
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_key_that_a_standby_has_yet_to_see_is_not_taken_for_retired() {
    let server = VaultServer::start();
    let disk = Disk::new(0);
    let builder = tiny().data_keys(server.client().data_keys("secret", "keys").unwrap());
    let db = open(&builder, &disk, &key()).unwrap();
    let early = KvCopy::of(&server);
    fill(&db, "a").unwrap();
    db.reencrypt().unwrap();
    db.close().unwrap();

    let standby = Standby::before(&server);
    let open_with = |policy| {
        let source = standby.client(&server.token_for(&[policy])).data_keys("secret", "keys");
        open(&tiny().read_only(true).data_keys(source.unwrap()), &disk, &key())
    };
    standby.lag(&early, 3);
    assert_filled(&open_with("replica").unwrap(), "a");
    standby.lag(&early, 3);
    assert_refused(open_with("reader"), ErrorKind::Unavailable, "may be a standby");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_key_that_a_standby_has_yet_to_see_is_destroyed_all_the_same() {
    let server = VaultServer::start();
    let standby = Standby::before(&server);
    let source = standby.client(&server.token()).data_keys("secret", "keys").unwrap();
    let store = StoreId([1; 16]);
    standby.lag(&KvCopy::default(), 3);
    let ids: Vec<_> = source.issue(store, 40).unwrap().into_iter().map(|(id, _)| id).collect();
    source.retire(store, &ids[10..]).unwrap();

    let on_active_node = server.client().data_keys("secret", "keys").unwrap();
    let keys = on_active_node.fetch(store, &ids).unwrap();
    assert!(keys[..10].iter().all(Option::is_some));
    assert!(keys[10..].iter().all(Option::is_none));
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn retiring_a_secret_leaves_no_version_and_no_metadata() {
    let server = VaultServer::start();
    let source: &dyn SecretSource = &server.client().data_keys("secret", "keys").unwrap();
    let store = StoreId([1; 16]);
    let id = source.issue(store, 1).unwrap()[0].0;
    let path = |route| format!("secret/{route}/keys/{store}/{id}");
    let read =
        |version| server.call("GET", &format!("{}?version={version}", path("data")), json!({}));
    server.post(&path("data"), json!({ "data": read(1).1["data"]["data"] }));
    assert_eq!([read(1).0, read(2).0], [200; 2]);

    for _ in 0..2 {
        source.retire(store, &[id]).unwrap();
    }
    server.post(&path("undelete"), json!({ "versions": [1, 2] }));
    let nothing = (404, json!({ "errors": [] }));
    assert_eq!(read(1), nothing);
    assert_eq!(read(2), nothing);
    assert_eq!(server.call("GET", &path("metadata"), json!({})), nothing);
    assert!(source.fetch(store, &[id]).unwrap()[0].is_none());
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_secret_that_vault_can_bring_back_is_not_reported_missing() {
    let server = VaultServer::start();
    let source = server.client().data_keys("secret", "keys").unwrap();
    let store = StoreId([1; 16]);
    let issued = source.issue(store, 2).unwrap();
    let [first, second] = [issued[0].0, issued[1].0];
    let post = |route, id, body| server.post(&format!("secret/{route}/keys/{store}/{id}"), body);
    let fetch = |id| source.fetch(store, &[id]).map(|mut keys| keys.remove(0));

    post("delete", first, json!({ "versions": [1] }));
    assert_refused(fetch(first), ErrorKind::Unavailable, "not destroyed");
    post("undelete", first, json!({ "versions": [1] }));
    assert_eq!(fetch(first).unwrap().unwrap().expose(), issued[0].1.expose());
    post("destroy", first, json!({ "versions": [1] }));
    assert!(fetch(first).unwrap().is_none());

    post("data", second, json!({ "data": { "value": "no key" } }));
    assert_refused(fetch(second), ErrorKind::Unavailable, "not destroyed");
    post("destroy", second, json!({ "versions": [2] }));
    assert_refused(fetch(second), ErrorKind::Unavailable, "not destroyed");
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_denial_or_an_outage_is_neither_a_missing_secret_nor_a_retired_one() {
    let server = VaultServer::start();
    let source = server.client().data_keys("secret", "keys").unwrap();
    let store = StoreId([1; 16]);
    let ids = [source.issue(store, 1).unwrap()[0].0];
    let assert_fails = |source: &dyn SecretSource, finding| {
        assert_refused(source.fetch(store, &ids), ErrorKind::Unavailable, finding);
        assert_refused(source.retire(store, &ids), ErrorKind::Unavailable, finding);
    };

    let denied = server.client_with(&server.token_for(&["worker"]));
    assert_fails(&denied.data_keys("secret", "keys").unwrap(), "403");
    let root = server.client_with(&server.root_token);
    assert_fails(&root.data_keys("unmounted", "keys").unwrap(), "404");
    server.post("sys/seal", json!({}));
    assert_fails(&source, "sealed");
    server.unseal();
    assert!(source.fetch(store, &ids).unwrap()[0].is_some());
    drop(server);
    assert_fails(&source, "cannot reach");
}

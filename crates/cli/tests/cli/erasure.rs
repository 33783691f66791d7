//! Erasable keyspaces, their key directory, and `keyspace erase`.

use std::fs;

use sealstone_testkit::resp::Client;
use serde_json::json;

use crate::scratch::Scratch;

/// With a key directory in `secrets`, which the environment names.
fn with_key_directory() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.ok("keygen secrets.key");
    scratch.set_variable("SEALSTONE_SECRETS_KEY_FILE", "secrets.key");
    scratch.ok("secrets init secrets");
    scratch.set_variable("SEALSTONE_SECRETS", "file:secrets");
    scratch
}

/// Creates the store in `data`, with the erasable keyspaces `ada` and `bo`.
fn create_tenants(scratch: &Scratch) {
    scratch.ok("keygen recovery.key");
    scratch.ok("init data --recovery-key-file recovery.key --retain-changes 1MiB");
    scratch.ok("put data greeting hello");
    for (name, card) in [("ada", 4242), ("bo", 5555)] {
        scratch.ok(&format!("keyspace set data {name} --erasable"));
        scratch.ok(&format!("put data card {card} --keyspace {name}"));
    }
}

/// The environment must name a source of secrets. It leaves `bo` in the store in `data`.
pub fn erasure_reaches_every_copy(scratch: &Scratch) {
    const RECOVERY: &str = "--key-file recovery.key";
    create_tenants(scratch);
    scratch.copy("data", "kept");
    scratch.ok("backup data backup");
    scratch.ok(&format!("restore backup restored {RECOVERY}"));
    scratch.ok("salvage data salvaged");
    let backup = format!("backup {RECOVERY}");
    let mut copies = vec!["data", "kept", &backup, "restored", "salvaged"];
    for copy in &copies {
        assert_eq!(scratch.ok(&format!("get {copy} card --keyspace ada")), "4242\n", "{copy}");
    }
    assert!(scratch.ok("changes kept --since oldest").contains(r#""value":"4242""#));

    scratch.ok("keyspace erase data ada");
    scratch.ok(&format!("restore backup restored-later {RECOVERY}"));
    scratch.ok("salvage kept salvaged-later");
    copies.extend(["restored-later", "salvaged-later"]);
    for copy in copies {
        for words in [format!("get {copy} card"), format!("scan {copy}"), format!("export {copy}")]
        {
            scratch.fails(&format!("{words} --keyspace ada"), 8, "has been erased");
        }
        assert_eq!(scratch.ok(&format!("keyspace list {copy}")), "ada\terased\nbo\ndefault\n");
        assert_eq!(scratch.ok(&format!("get {copy} card --keyspace bo")), "5555\n", "{copy}");
        assert_eq!(scratch.ok(&format!("get {copy} greeting")), "hello\n", "{copy}");
        scratch.ok(&format!("verify {copy}"));
    }

    let operations = |store: &str| {
        let lines = scratch.json_lines(&format!("changes {store} --since oldest --keyspace ada"));
        Vec::from_iter(lines.iter().map(|line| line["changes"][0]["op"].clone()))
    };
    assert_eq!(operations("kept"), ["create-keyspace", "unreadable"]);
    assert_eq!(operations("data"), ["create-keyspace", "unreadable", "erase-keyspace"]);
}

#[test]
fn erasing_a_secret_in_a_key_directory_reaches_every_copy() {
    erasure_reaches_every_copy(&with_key_directory());
}

#[test]
fn an_erased_name_stays_taken_until_it_is_dropped() {
    let scratch = with_key_directory();
    create_tenants(&scratch);
    scratch.ok("keyspace set data ada --compression lz4");
    assert_eq!(scratch.keyspace_stats("ada")["erasable"], true);
    scratch.fails("keyspace drop data ada", 2, "erase it first");

    scratch.fails("keyspace erase data ada", 0, "erased the keyspace \"ada\"");
    assert_eq!(scratch.json("keyspace erase data ada"), json!({ "erased": "ada" }));
    scratch.fails("put data card 1 --keyspace ada", 8, "has been erased");
    assert_eq!(scratch.keyspace_stats("ada")["state"], "erased");
    assert!(scratch.ok("stats data").contains("erasable\n  erased\n"));

    scratch.ok("keyspace drop data ada");
    scratch.fails("keyspace erase data ada", 2, "nothing was erased");
    scratch.fails("keyspace drop data default", 2, "sealstone delete");
    scratch.ok("keyspace set data ada --erasable");
    assert_eq!(scratch.ok("scan data --keyspace ada"), "");
}

#[test]
fn without_its_source_a_keyspace_is_locked_and_loses_nothing() {
    let mut scratch = with_key_directory();
    create_tenants(&scratch);
    scratch.ok("backup data backup");
    let with_source = scratch.variables();
    scratch.set_variables(Vec::new());

    assert_eq!(scratch.ok("keyspace list data"), "ada\tlocked\nbo\tlocked\ndefault\n");
    assert_eq!(scratch.json("keyspace list data")["locked"], json!(["ada", "bo"]));
    assert_eq!(scratch.keyspace_stats("ada")["state"], "locked");
    assert!(scratch.ok("stats data").contains("erasable\n  locked"));
    for words in
        ["get data card", "scan data", "export data", "put data a 1", "changes data --since now"]
    {
        scratch.fails(&format!("{words} --keyspace ada"), 2, "pass --secrets");
    }
    for words in [
        "verify data",
        "backup data new/copy",
        "restore backup restored",
        "keyspace erase data ada",
        "changes data --since oldest",
    ] {
        scratch.fails(words, 2, "pass --secrets");
    }
    assert!(!scratch.path("new").exists());
    scratch.fails("secrets init other", 2, "pass --secrets-key-file or");
    scratch.fails("salvage data salvaged", 0, "source of secrets");
    scratch.fails("get salvaged card --keyspace ada", 8, "erased");
    scratch.fails("keyspace drop data ada", 2, "--abandon-secret");

    scratch.ok("keyspace drop data bo --abandon-secret");
    scratch.ok("put data greeting again");
    scratch.ok("compact data");
    scratch.ok("key rotate data");
    scratch.set_variables(with_source);
    assert_eq!(scratch.ok("keyspace list data"), "ada\ndefault\n");
    assert_eq!(scratch.ok("get data card --keyspace ada"), "4242\n");
}

#[test]
fn no_other_directory_passes_for_the_key_directory() {
    let scratch = with_key_directory();
    create_tenants(&scratch);
    fs::create_dir(scratch.path("unmounted")).unwrap();
    scratch.fails("secrets init other", 0, "created the key directory");

    for words in [
        "get data card --keyspace ada",
        "keyspace erase data ada",
        "keyspace set data cy --erasable",
    ] {
        scratch.fails(&format!("{words} --secrets file:typo"), 2, "secrets init");
        scratch.fails(&format!("{words} --secrets file:unmounted"), 2, "secrets init");
        scratch.fails(&format!("{words} --secrets file:other"), 3, "is not the");
        scratch.fails(&format!("{words} --secrets secrets"), 2, "file:DIR");
    }
    scratch.fails("keyspace set new cy --erasable --secrets file:typo", 2, "secrets init");
    scratch.fails("secrets rotate typo --new-key-file key", 2, "secrets init");
    scratch.fails("secrets init secrets", 2, "holds files already");
    scratch.fails("secrets init file:typo", 2, "no URL");

    assert!(!scratch.path("typo").exists() && !scratch.path("new").exists());
    assert!(scratch.files("unmounted").is_empty());
    assert_eq!(scratch.ok("keyspace list data"), "ada\nbo\ndefault\n");
}

#[test]
fn only_a_new_named_keyspace_with_a_source_can_be_erasable() {
    let mut scratch = with_key_directory();
    scratch.ok("put data a 1 --keyspace plain");
    scratch.fails("keyspace set data plain --erasable", 2, "cannot change");
    scratch.fails("keyspace erase data plain", 2, "not created as erasable");
    scratch.fails("keyspace set new default --erasable", 2, "cannot be erasable");
    scratch.set_variables(Vec::new());
    scratch.fails("keyspace set new ada --erasable", 2, "pass --secrets");
    scratch.fails(
        "keyspace set new ada --erasable --secrets file:secrets",
        2,
        "--secrets-key-file",
    );
    assert!(!scratch.path("new").exists());
}

#[test]
fn the_stores_keys_and_the_key_directorys_change_independently() {
    let mut scratch = with_key_directory();
    create_tenants(&scratch);
    scratch.ok("keygen new.key");
    fs::write(scratch.path("words"), "for the secrets").unwrap();
    let get = "get data card --keyspace ada --key-file new.key";

    scratch.fails("key rotate data --new-key-file new.key", 0, "secrets rotate");
    assert_eq!(scratch.ok(get), "4242\n");
    scratch.fails(&format!("{get} --secrets-key-file recovery.key"), 3, "key directory");

    scratch.ok("secrets rotate secrets --keep-current --new-key-file recovery.key");
    assert_eq!(scratch.ok(get), "4242\n");
    assert_eq!(scratch.ok(&format!("{get} --secrets-key-file recovery.key")), "4242\n");

    scratch.ok("secrets rotate secrets --new-passphrase-file words");
    scratch.fails(get, 3, "key directory");
    scratch.set_variables(vec![("SEALSTONE_SECRETS", "file:secrets".into())]);
    assert_eq!(scratch.ok(&format!("{get} --secrets-passphrase-file words")), "4242\n");
}

#[test]
fn a_server_and_its_replicas_take_the_source_too() {
    let scratch = with_key_directory();
    create_tenants(&scratch);
    let (_server, _) = scratch.serve("serve data --socket socket");
    Client::connect(&scratch.path("socket")).expect("GET greeting => hello");
    assert_eq!(scratch.ok("get data card --keyspace ada --replica"), "4242\n");
    scratch.fails("serve other --socket other.socket --secrets file:typo", 2, "secrets init");
}

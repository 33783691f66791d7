//! Value files: their option, their statistics, and the commands that handle every file.

use std::fs;
use std::path::PathBuf;

use sealstone::{Db, RootKey};
use serde_json::json;

use crate::scratch::Scratch;

const VALUE_BYTES: usize = 5000;

/// A store in `data` with one value file, which has the values of the keys `a`, `b` and `c`.
fn with_large_values() -> Scratch {
    let scratch = Scratch::new();
    let lines =
        ["a", "b", "c"].map(|key| json!({ "key": key, "value": value_of(key) }).to_string());
    assert_eq!(scratch.feed("import data -", lines.join("\n").as_bytes()).code, 0);
    scratch
}

fn value_of(key: &str) -> String {
    key.repeat(VALUE_BYTES)
}

#[track_caller]
fn only_value_file(scratch: &Scratch, folder: &str) -> PathBuf {
    let mut files = scratch.files(folder);
    files.retain(|path| path.extension() == Some("values".as_ref()));
    assert_eq!(files.len(), 1, "{files:?}");
    files.remove(0)
}

#[test]
fn the_option_is_set_kept_and_shown() {
    let scratch = Scratch::new();
    for (argument, name, bytes, text) in [
        ("1KiB", "at-least", Some(1024), "levelled, value separation at-least 1024 bytes\n"),
        ("off", "off", None, "levelled, value separation off\n"),
        ("automatic", "automatic", None, "levelled\n"),
    ] {
        scratch.ok(&format!("keyspace set data photos --value-separation {argument}"));
        scratch.ok("keyspace set data photos --sealing per-block");
        let stats = scratch.keyspace_stats("photos");
        assert_eq!(stats["value_separation"], name);
        assert_eq!(stats["value_separation_bytes"], json!(bytes));
        assert!(scratch.ok("stats data --keyspace photos").contains(text), "{argument}");
    }

    scratch.fails("keyspace set new photos --value-separation on", 2, "automatic, off or a size");
    scratch.fails("keyspace set new photos --value-separation 1GiB", 2, "value_separation");
    assert!(!scratch.path("new").exists());
}

#[test]
fn stats_show_the_garbage_until_a_compaction_frees_it() {
    let scratch = with_large_values();
    let file_bytes = fs::metadata(only_value_file(&scratch, "data")).unwrap().len();
    let value_files = || scratch.keyspace_stats("default")["value_files"].take();
    assert_eq!(value_files(), json!({ "files": 1, "bytes": file_bytes, "garbage_bytes": 0 }));
    let line = format!("  value files: 1, with {file_bytes} bytes, of which 0 are garbage\n");
    assert!(scratch.ok("stats data").ends_with(&line));

    // A compaction of a range leaves a value file alone while so little of it is garbage.
    let key = RootKey::from_file(scratch.path("key")).unwrap();
    let db = Db::open(scratch.path("data"), &key).unwrap();
    for number in 0..20 {
        db.put(format!("photo/{number}"), value_of("p")).unwrap();
    }
    db.close().unwrap();
    scratch.ok("delete data photo/7");
    scratch.ok("compact data --prefix photo/");
    let before = value_files();
    assert!(before["garbage_bytes"].as_u64().unwrap() > VALUE_BYTES as u64, "{before}");

    scratch.ok("compact data");
    let after = value_files();
    assert_eq!(after["garbage_bytes"], 0);
    assert!(after["bytes"].as_u64() < before["bytes"].as_u64());
}

#[test]
fn turning_separation_off_and_compacting_leaves_no_value_file() {
    let scratch = with_large_values();
    scratch.ok("keyspace set data default --value-separation off");
    scratch.ok("compact data");
    assert_eq!(scratch.keyspace_stats("default")["value_files"]["files"], 0);
    assert_eq!(scratch.ok("get data b --raw"), value_of("b"));
}

#[test]
fn a_value_file_is_backed_up_restored_and_reencrypted() {
    let scratch = with_large_values();
    scratch.ok("backup data copy");
    scratch.ok("restore copy restored");
    assert_eq!(scratch.ok("get restored b --raw"), value_of("b"));

    let old = only_value_file(&scratch, "data");
    scratch.ok(&format!("reencrypt data --file {}", old.file_name().unwrap().display()));
    assert_ne!(only_value_file(&scratch, "data"), old);
    assert_eq!(scratch.ok("get data b --raw"), value_of("b"));
}

#[test]
fn a_damaged_value_is_caught_and_costs_a_salvage_only_its_key() {
    let scratch = with_large_values();
    let path = only_value_file(&scratch, "data");
    let mut bytes = fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&path, bytes).unwrap();

    for command in ["verify data", "get data b", "export data", "backup data copy"] {
        scratch.fails(command, 4, ".values");
    }
    assert_eq!(scratch.ok("salvage data new"), "default\tb\tb\\x00\n");
    assert_eq!(scratch.ok("scan new"), format!("a\t{}\nc\t{}\n", value_of("a"), value_of("c")));
}

#[test]
fn a_missing_value_file_is_tampering_and_costs_a_salvage_its_keys() {
    let scratch = with_large_values();
    scratch.ok("put data small kept");
    fs::remove_file(only_value_file(&scratch, "data")).unwrap();

    scratch.fails("get data small", 4, ".values");
    assert_eq!(scratch.ok("salvage data new").lines().count(), 3);
    assert_eq!(scratch.ok("scan new"), "small\tkept\n");
}

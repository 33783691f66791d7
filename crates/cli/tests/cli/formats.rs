//! Creating a store in an earlier format, and upgrading it.

use serde_json::{Value, json};

use crate::scratch::Scratch;

fn format_of(scratch: &Scratch, folder: &str) -> Value {
    scratch.json(&format!("stats {folder}"))["format_version"].take()
}

#[test]
fn a_store_keeps_format_1_until_it_is_upgraded() {
    let scratch = Scratch::new();
    scratch.ok("init data --format-version 1");
    let large = "x".repeat(5000);
    scratch.ok(&format!("put data a {large}"));
    for command in ["keyspace set data logs", "compact data", "reencrypt data"] {
        scratch.ok(command);
    }
    let beat = scratch.ok("backup data copy");
    assert_eq!(format_of(&scratch, "data"), 1);
    assert_eq!(format_of(&scratch, "copy"), 1);
    assert_eq!(scratch.keyspace_stats("default")["value_files"]["files"], 0);

    assert_eq!(scratch.ok("upgrade-format data"), "upgraded the store from format 1 to format 2\n");
    assert_eq!(scratch.ok("upgrade-format data"), "the store has format 2 already\n");
    assert!(scratch.ok("stats data").contains("format version   2\n"));
    assert_eq!(scratch.ok(&format!("get data a --raw --expect {beat}")), large);

    scratch.ok("reencrypt data");
    assert_eq!(scratch.keyspace_stats("default")["value_files"]["files"], 1);
    scratch.ok("backup data copy");
    assert_eq!(format_of(&scratch, "copy"), 2);
}

#[test]
fn an_upgrade_reports_both_versions() {
    let scratch = Scratch::new();
    scratch.ok("init data --format-version 1");
    assert_eq!(
        scratch.json("upgrade-format data"),
        json!({ "format_version": 2, "previous_format_version": 1 })
    );
}

#[test]
fn a_new_store_has_the_latest_format_and_an_unknown_one_creates_nothing() {
    let scratch = Scratch::new();
    for version in [0, 3] {
        scratch.fails(&format!("init data --format-version {version}"), 2, "between 1 and 2");
        assert!(!scratch.path("data").exists());
    }
    scratch.ok("init data");
    assert_eq!(format_of(&scratch, "data"), 2);
}

#[test]
fn only_a_valid_threshold_of_separation_upgrades_a_store_and_that_is_said() {
    let scratch = Scratch::new();
    scratch.ok("init data --format-version 1");
    let set = |separation: &str| {
        scratch.feed(&format!("keyspace set data photos --value-separation {separation}"), b"")
    };

    assert_eq!(set("automatic").err, "");
    assert!(set("off").err.contains("set it again after an upgrade"));
    assert_eq!(set("63").code, 2);
    assert_eq!(format_of(&scratch, "data"), 1);

    assert!(set("1KiB").err.contains("upgraded the store to format 2"));
    assert_eq!(format_of(&scratch, "data"), 2);
}

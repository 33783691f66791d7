//! `compact` of the store, of one keyspace and of a range of keys.

use crate::scratch::Scratch;

/// Leaves a put of the key `log/1` in one table, and its delete in another.
fn leave_garbage(scratch: &Scratch, keyspace: &str) {
    scratch.ok(&format!("put data log/1 text --keyspace {keyspace}"));
    scratch.ok(&format!("delete data log/1 --keyspace {keyspace}"));
    assert!(has_tables(scratch, keyspace));
}

fn has_tables(scratch: &Scratch, keyspace: &str) -> bool {
    !scratch.keyspace_stats(keyspace)["levels"].as_array().unwrap().is_empty()
}

#[test]
fn only_the_named_keyspace_is_compacted_or_else_all() {
    let scratch = Scratch::new();
    let names = ["default", "first", "second"];
    for name in names {
        leave_garbage(&scratch, name);
    }
    let with_garbage = || names.map(|name| has_tables(&scratch, name));

    scratch.ok("compact data --keyspace first");
    assert_eq!(with_garbage(), [true, false, true]);
    scratch.ok("compact data --keyspace default");
    assert_eq!(with_garbage(), [false, false, true]);
    scratch.ok("compact data");
    assert_eq!(with_garbage(), [false, false, false]);
}

#[test]
fn a_range_includes_its_start_and_leaves_out_its_end() {
    let scratch = Scratch::new();
    leave_garbage(&scratch, "logs");
    for range in ["--start log/2", "--end log/1", "--start -1 --end a", "--prefix log/0"] {
        scratch.ok(&format!("compact data --keyspace logs {range}"));
        assert!(has_tables(&scratch, "logs"), "{range}");
    }

    for range in ["--start log/1", "--end log/2", "--start a --end z", "--prefix log/"] {
        leave_garbage(&scratch, "logs");
        scratch.ok(&format!("compact data --keyspace logs {range}"));
        assert!(!has_tables(&scratch, "logs"), "{range}");
    }
}

#[test]
fn a_range_without_a_keyspace_is_in_the_default_one() {
    let scratch = Scratch::new();
    leave_garbage(&scratch, "default");
    leave_garbage(&scratch, "logs");
    scratch.ok("compact data --prefix log/");
    assert!(!has_tables(&scratch, "default"));
    assert!(has_tables(&scratch, "logs"));
}

#[test]
fn an_unknown_keyspace_and_a_senseless_range_are_refused() {
    let scratch = Scratch::new();
    scratch.ok("init data");
    scratch.fails("compact data --keyspace absent", 2, "no such keyspace");
    scratch.fails("compact data --start b --end a", 2, "the range is empty");
    scratch.fails("compact data --start a --end a", 2, "the range is empty");
    scratch.fails("compact data --prefix a --end b", 2, "cannot be used with");
    assert_eq!(scratch.ok("keyspace list data"), "default\n");
}

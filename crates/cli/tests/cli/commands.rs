//! The everyday commands, and the exit codes that all commands share.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::scratch::Scratch;

const READERS: [&str; 4] = ["get data a", "scan data", "export data", "verify data"];
const LISTERS: [&str; 3] = ["stats data", "keyspace list data", "restore data restored"];
const CHANGERS: [&str; 6] = [
    "delete data a",
    "heartbeat data",
    "compact data",
    "backup data copy",
    "keyspace drop data k",
    "upgrade-format data",
];
const CREATORS: [&str; 3] = ["put data a 1", "import data -", "keyspace set data k"];

fn every_command() -> impl Iterator<Item = &'static str> {
    READERS.into_iter().chain(LISTERS).chain(CHANGERS).chain(CREATORS)
}

#[test]
fn entries_go_in_and_come_out() {
    let scratch = Scratch::new();
    for put in ["put data a/1 one", "put data a/2 -2", "put data b two\nlines\x1b"] {
        assert_eq!(scratch.ok(put), "");
    }
    assert_eq!(scratch.ok("get data a/1"), "one\n");
    assert_eq!(scratch.ok("get data b --raw"), "two\nlines\x1b");
    assert_eq!(scratch.ok("scan data --prefix a/"), "a/1\tone\na/2\t-2\n");
    scratch.ok("delete data a/1");
    scratch.fails("get data a/1", 1, "not found");
    assert_eq!(scratch.ok("scan data"), "a/2\t-2\nb\ttwo\\nlines\\x1b\n");
    assert!(scratch.ok("verify data").starts_with("ok"));
}

#[test]
fn a_value_from_standard_input_is_stored_exactly() {
    let scratch = Scratch::new();
    for (words, value) in [("put data a", &b"\xff\0line\r\n"[..]), ("put data a -", b"")] {
        assert_eq!(scratch.feed(words, value).code, 0);
        assert_eq!(scratch.feed("get data a --raw", b"").out, value);
    }
}

#[test]
fn a_key_file_is_private_and_never_overwritten() {
    let scratch = Scratch::new();
    let before = fs::read(scratch.path("key")).unwrap();
    assert_eq!(fs::metadata(scratch.path("key")).unwrap().permissions().mode() & 0o777, 0o600);
    scratch.fails("keygen key", 2, "exists");
    assert_eq!(fs::read(scratch.path("key")).unwrap(), before);
}

#[test]
fn only_commands_that_add_something_create_a_store() {
    let scratch = Scratch::new();
    for command in READERS.into_iter().chain(LISTERS).chain(CHANGERS).chain(["salvage data new"]) {
        scratch.fails(command, 6, "there is no store in data");
        assert_eq!(scratch.files("").len(), 1, "{command} made a directory");
    }
    scratch.fails("import data absent.jsonl", 2, "absent.jsonl");
    assert!(!scratch.path("data").exists());
}

#[test]
fn each_kind_of_bad_input_has_its_own_error_and_loses_nothing() {
    let scratch = Scratch::new();
    scratch.ok("put data a kept");
    scratch.ok("keygen other");
    fs::write(scratch.path("short"), "abcd\n").unwrap();
    for command in every_command() {
        scratch.fails(&format!("{command} --key-file other"), 3, "opens no key slot");
        scratch.fails(&format!("--key-file short {command}"), 2, "4 hexadecimal digits");
        scratch.fails(&format!("{command} --key-file absent"), 2, "key file absent");
        scratch.fails(&format!("{command} --expect nonsense"), 2, "not a heartbeat");
        scratch.fails(&command.replace("data", "."), 6, "not a Sealstone store");
        scratch.fails(&command.replace("data", "short"), 6, "not a directory");
    }
    scratch.fails(&format!("put data {} 1", "k".repeat(65_536)), 2, "a key of 65536 bytes");
    let no_key = scratch.command("get data a").env_remove("SEALSTONE_KEY_FILE").output().unwrap();
    assert_eq!(no_key.status.code(), Some(2));

    let key = sealstone::RootKey::from_file(scratch.path("key")).unwrap();
    let first_opener = sealstone::Db::open(scratch.path("data"), &key).unwrap();
    for command in every_command() {
        scratch.fails(command, 6, "open elsewhere");
    }
    drop(first_opener);
    assert_eq!(scratch.ok("scan data"), "a\tkept\n");
}

#[test]
fn a_changed_byte_fails_every_read_that_meets_it() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    scratch.flip_table_bit("data", 64);
    for command in READERS {
        scratch.fails(command, 4, "tampered");
    }
}

#[test]
fn an_old_or_emptied_copy_is_refused_by_every_command() {
    let scratch = Scratch::new();
    scratch.ok("put data a old");
    let old: Vec<_> =
        scratch.files("data").into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    scratch.ok("put data a new");
    let beat = scratch.ok("heartbeat data");
    assert_eq!(scratch.ok(&format!("get data a --expect {beat}")), "new\n");

    fs::remove_dir_all(scratch.path("data")).unwrap();
    let refuse_all = || {
        for command in every_command() {
            scratch.fails(&format!("{command} --expect {beat}"), 5, "rolled back");
        }
    };
    refuse_all();
    fs::create_dir(scratch.path("data")).unwrap();
    refuse_all();
    for (bytes, path) in &old {
        fs::write(path, bytes).unwrap();
    }
    refuse_all();
    assert_eq!(scratch.ok("get data a"), "old\n");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_device_is_one() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = scratch.command("export data").stdout(writer).output().unwrap();
    assert_eq!(closed.status.code(), Some(0));
    assert_eq!(closed.stderr, b"");

    if cfg!(target_os = "linux") {
        let full = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        assert_eq!(
            scratch.command("export data").stdout(full).output().unwrap().status.code(),
            Some(6)
        );
    }
}

#[test]
fn many_short_lived_writers_leave_few_files() {
    let scratch = Scratch::new();
    for number in 0..60 {
        scratch.ok(&format!("put data {number:03} x"));
    }
    assert_eq!(scratch.ok("scan data").lines().count(), 60);
    assert!(scratch.files("data").len() < 30);
}

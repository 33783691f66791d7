//! `sealstone import` keeps the deadlines of a file, or says that it did not.

use std::fs;

use serde_json::json;

use crate::scratch::Scratch;

const DEADLINE: &str = "2099-01-31T18:00:00.000Z";
const AS_EXPORT: &str = "--key-field key --value-field value";

/// A new store that has imported `contents`, and the import's notes. `@` stands for the deadline.
#[track_caller]
fn import(contents: &str, options: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    fs::write(scratch.path("file.csv"), contents.replace('@', DEADLINE)).unwrap();
    let format = if contents.starts_with(['{', '[']) { "--format jsonl" } else { "" };
    let ran = scratch.feed(&format!("import data file.csv {format} {options}"), b"");
    assert_eq!(ran.code, 0, "{contents}: {}", ran.err);
    (scratch, ran.err)
}

#[test]
fn an_export_keeps_its_deadlines_with_fields_deleted_or_added() {
    for (contents, options) in [
        ("key,value,expires_at\na,'=1,@\n", ""),
        ("key,value,expires_at\na,'=1,@\n", AS_EXPORT),
        ("Expires_At;value_base64;key\n@;PTE=;a\n", ""),
        ("key_base64,value,expires_at\nYQ==,'=1,@\n", ""),
        ("key,value,expires_at,note\na,'=1,@,seen\n", AS_EXPORT),
        (r#"{"key":"a","value":"=1","expires_at":"@","note":1}"#, AS_EXPORT),
        (r#"[{"key":"a","value":"=1","expires_at":"@"}]"#, AS_EXPORT),
        ("{\n  \"key\": \"a\",\n  \"value\": \"=1\",\n  \"expires_at\": \"@\"\n}\n", ""),
    ] {
        let (scratch, notes) = import(contents, options);
        let expected = json!({ "key": "a", "value": "=1", "expires_at": DEADLINE });
        assert_eq!(scratch.json("export data"), expected, "{contents}");
        assert!(!notes.contains("not taken"), "{notes}");
    }
}

#[test]
fn an_expired_row_does_not_become_permanent() {
    let (scratch, notes) = import("key,value,expires_at\na,1,2020-01-01 00:00:00+00\nb,2,\n", "");
    assert!(notes.contains("1 entry had expired"), "{notes}");
    assert_eq!(scratch.ok("scan data"), "b\t2\n");
}

#[test]
fn a_deadline_that_is_ignored_is_pointed_out() {
    for (contents, options) in [
        ("id,v,expires_at\nb,1,\na,1,@\n", "--key-field id"),
        ("id,v,expires_at\nb,1,\na,1,@\n", "--key-field id --value-field v"),
        ("key,value,expires_at\nb,1,\na,1,@\n", "--key-field key"),
        ("{\"id\":1,\"expires_at\":null}\n\n{\"id\":\"a\",\"expires_at\":7}", "--key-field id"),
    ] {
        let (scratch, notes) = import(contents, options);
        assert!(notes.contains("not taken as a deadline, first on line 3"), "{notes}");
        assert!(notes.contains(AS_EXPORT), "{notes}");
        assert_eq!(scratch.ok("ttl data a"), "never\n");
    }
}

#[test]
fn entries_that_get_the_default_ttl_are_pointed_out() {
    let scratch = Scratch::new();
    let notes = |options: &str| {
        let table = format!("key,value,expires_at\na,1,\nb,2,{DEADLINE}\n");
        scratch.feed(&format!("import data - --format csv {options}"), table.as_bytes()).err
    };
    assert!(!notes("").contains("default TTL"));
    scratch.ok("keyspace set data default --default-ttl 1h");
    assert!(notes("").contains("1 entry without a deadline got the keyspace's default TTL"));
    assert!(!notes("--no-expiry").contains("default TTL"));
    assert_eq!(scratch.ok("ttl data a"), "never\n");
}

//! The output of `--json`.

use serde_json::{Value, json};

use crate::scratch::Scratch;

fn parse(lines: &[u8]) -> Vec<Value> {
    str::from_utf8(lines)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

#[test]
fn results_have_the_documented_fields() {
    let scratch = Scratch::new();
    scratch.ok("init data --proofs --retain-changes 1MiB");
    scratch.ok("volume create disk --size 1M");
    assert_eq!(scratch.feed("put data a", b"\xff").code, 0);
    std::fs::write(scratch.path("proof"), scratch.feed("proof get data a", b"").out).unwrap();
    let public_key = scratch.ok("proof key data");
    let check = format!("proof check proof --min-sequence 1 --public-key {}", public_key.trim());
    for (words, fields) in [
        ("get data a", "key value_base64"),
        ("scan data", "key value_base64"),
        (&check, "about entries epoch keyspace sequence store"),
        ("import data -", "imported"),
        ("verify data", "as_new_as genuine"),
        ("heartbeat data", "heartbeat"),
        ("backup data copy", "heartbeat"),
        ("restore copy restored", "heartbeat"),
        ("salvage data salvaged", "doubts may_lack_commits"),
        (
            "stats data",
            "change_feed epoch format_version keyspaces oldest_data_key only_in_wal sequence time",
        ),
        ("ttl data a", "expires_at ttl_ms"),
        ("reset-time data", "time"),
        ("changes data --cursor", "cursor sequence"),
        ("changes data --since oldest", "changes cursor sequence"),
        ("upgrade-format data", "format_version previous_format_version"),
        ("keyspace list data", "erased keyspaces locked"),
        ("key list data", "slots"),
        ("proof key data", "public_key"),
        ("proof sequence data", "sequence"),
        ("volume verify disk", "as_new_as genuine"),
        ("volume heartbeat disk", "heartbeat"),
    ] {
        let ran = scratch.feed(&format!("{words} --json"), b"");
        assert_eq!(ran.code, 0, "{}", ran.err);
        assert!(
            parse(ran.err.as_bytes()).iter().all(|line| line["note"].is_string()),
            "{}",
            ran.err
        );

        let [result] = &parse(&ran.out)[..] else { panic!("{words} gave no single line") };
        let mut found: Vec<_> = result.as_object().unwrap().keys().map(String::as_str).collect();
        found.sort();
        assert_eq!(found.join(" "), fields, "{words}");
    }
}

#[test]
fn errors_are_json_too_and_no_line_can_control_a_terminal() {
    let scratch = Scratch::new();
    scratch.ok("put data a \x1b\u{9b}\u{202e}é");
    assert_eq!(
        scratch.ok("get data a --json"),
        "{\"key\":\"a\",\"value\":\"\\u001b\\u009b\\u202eé\"}\n"
    );
    let ran = scratch.feed("get data b --json", b"");
    assert_eq!(ran.code, 1);
    assert_eq!(parse(ran.err.as_bytes()), [json!({ "error": "the key was not found", "code": 1 })]);

    let ran = scratch.feed("get --json data", b"");
    assert_eq!(ran.code, 2);
    assert_eq!(parse(ran.err.as_bytes())[0]["code"], 2);
}

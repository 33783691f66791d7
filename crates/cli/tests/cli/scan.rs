//! `sealstone scan`: keys without their values, and pages.

use std::fs;

use serde_json::json;

use crate::scratch::Scratch;

#[test]
fn only_keys_are_printed_in_the_usual_encodings() {
    let scratch = Scratch::new();
    let lines = r#"{"key":"a\tb","value":"secret"}
        {"key_base64":"/w==","value":"secret","expires_at":"2099-01-01T00:00:00Z"}"#;
    fs::write(scratch.path("lines"), lines).unwrap();
    scratch.ok("import data lines");

    assert_eq!(scratch.ok("scan data --keys-only"), "a\\tb\n\\xff\n");
    let keys = scratch.json_lines("scan data --keys-only --json");
    assert_eq!(keys, [json!({ "key": "a\tb" }), json!({ "key_base64": "/w==" })]);
}

#[test]
fn a_page_starts_after_a_key_in_either_direction() {
    let scratch = Scratch::new();
    fs::write(scratch.path("a.csv"), "key,value\na,0\nb1,1\nb2,2\nb3,3\nc,4\n").unwrap();
    scratch.ok("import data a.csv");

    for (options, expected) in [
        ("--limit 2", "a b1"),
        ("--limit 2 --after b1", "b2 b3"),
        ("--limit 0", ""),
        ("--after c", ""),
        ("--prefix b --after -", "b1 b2 b3"),
        ("--prefix b --after b15", "b2 b3"),
        ("--prefix b --after z", ""),
        ("--reverse --limit 2", "c b3"),
        ("--reverse --prefix b --after b3", "b2 b1"),
    ] {
        let keys = scratch.ok(&format!("scan data --keys-only {options}"));
        assert_eq!(Vec::from_iter(keys.lines()).join(" "), expected, "{options}");
    }
    assert_eq!(scratch.ok("scan data --after b3 --reverse --limit 1"), "b2\t2\n");
    assert_eq!(scratch.json("scan data --after b3"), json!({ "key": "c", "value": "4" }));
}

//! `sealstone import`: the encodings that it reads, and what it says about bad lines.

use std::collections::HashSet;
use std::fs;

use crate::scratch::Scratch;

const CLEAN: &str = "{\"key\":\"\",\"value\":\"\"}\n\
    {\"key\":\"é🦀\",\"value\":\"a\\r\\nb\\u0000\"}\n\
    {\"key_base64\":\"/wA=\",\"value_base64\":\"gA==\"}\n";

/// The two byte orders of UTF-16.
const BYTE_ORDERS: [fn(u16) -> [u8; 2]; 2] = [u16::to_le_bytes, u16::to_be_bytes];

#[test]
fn a_file_gives_the_same_entries_however_it_was_saved() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let scratch = Scratch::new();
    let variants: [Vec<u8>; 13] = [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', " \n\n\t\n  ").into(),
        CLEAN.replace("gA==", "g\\nA").into(),
        windows.repeat(2).into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        utf16(&windows.repeat(2), u16::to_le_bytes),
        utf16(&format!("{windows}\x1a"), u16::to_be_bytes),
        format!("{windows}\x1a").into(),
    ];
    for (number, bytes) in variants.iter().enumerate() {
        let ran = scratch.feed(&format!("import data{number} -"), bytes);
        assert_eq!(ran.code, 0, "variant {number}: {}", ran.err);
        assert_eq!(scratch.ok(&format!("export data{number}")), CLEAN, "variant {number}");
    }
}

#[test]
fn a_replacement_character_that_the_file_holds_is_kept() {
    let scratch = Scratch::new();
    // The line is long, so that surrogate pairs lie across the ends of buffers.
    let text = format!("{{\"key\":\"\u{fffd}\",\"value\":\"{}\"}}\n", "🦀\u{fffd}".repeat(30_000));
    let mut files = vec![text.clone().into_bytes()];
    for to_bytes in BYTE_ORDERS {
        files.push(text.encode_utf16().flat_map(to_bytes).collect());
    }

    for (number, bytes) in files.iter().enumerate() {
        fs::write(scratch.path("file"), bytes).unwrap();
        scratch.ok(&format!("import data{number} file"));
        assert!(scratch.ok(&format!("export data{number}")) == text, "file {number}");
    }
}

#[test]
fn invalid_utf16_is_refused_at_its_line_and_never_replaced() {
    let scratch = Scratch::new();
    let units = |text: &str| Vec::from_iter(text.encode_utf16());
    let before = units(&format!("{CLEAN}{{\"key\":\"a\",\"value\":\""));
    let after = units("\"}\n{\"key\":\"later\",\"value\":\"\"}\n");

    let mut files: Vec<Vec<u8>> = Vec::new();
    for to_bytes in BYTE_ORDERS {
        for mark in [&[0xfeff][..], &[]] {
            let file = |rest: &[&[u16]]| -> Vec<u8> {
                [mark, &before, &rest.concat()].concat().into_iter().flat_map(to_bytes).collect()
            };
            files.push(file(&[&[0xd800], &after]));
            files.push(file(&[&[0xdc00], &after]));
            files.push(file(&[&[0xd800, 0xd800, 0xdc00], &after]));
            files.push(file(&[&[0xd800]]));
            files.push([file(&[]), vec![b'x']].concat());
        }
    }

    let expected = "line 4: it is not valid UTF-16; save the file as UTF-8. 3 earlier lines";
    for (number, bytes) in files.iter().enumerate() {
        let ran = scratch.feed(&format!("import data{number} -"), bytes);
        assert_eq!(ran.code, 2, "file {number}: {}", ran.err);
        assert!(ran.err.contains(expected), "file {number}: {}", ran.err);
        assert_eq!(scratch.ok(&format!("export data{number}")), CLEAN, "file {number}");
    }
}

#[test]
fn after_a_utf8_byte_order_mark_invalid_bytes_are_still_refused() {
    let scratch = Scratch::new();
    let ran = scratch.feed("import data -", b"\xef\xbb\xbf{\"key\":\"\xe9\",\"value\":\"\"}\n");
    assert_eq!(ran.code, 2);
    assert!(ran.err.contains("line 1: byte 12 is not UTF-8"), "{}", ran.err);
}

#[test]
fn a_bad_line_is_named_and_exactly_the_lines_before_it_are_kept() {
    let long_key = format!(r#"{{"key":"{}","value":"secret"}}"#, "k".repeat(65_536));
    let scratch = Scratch::new();
    let bad_lines: [(&[u8], &str); 14] = [
        (b"secret", "not a JSON object"),
        (br#"["secret"]"#, "JSON array"),
        (br#"{"key":"secret","#, "does not end on this line"),
        (br#"{"key":"secret" "value":""}"#, "not valid JSON at column 17"),
        (br#"{"key":"secret"}"#, "no value"),
        (br#"{"key":"a","value":["secret"]}"#, "value is not a string"),
        (
            br#"{"key":"secret","expires_at":1900000000}"#,
            "expires_at is not a string; write a date",
        ),
        (br#"{"key":"a","key":"secret"}"#, "key more than once"),
        (br#"{"key":"a","value":"","secret":""}"#, "field number 3 is unknown"),
        (br#"{"key":"a","key_base64":"","value":"secret"}"#, "both key and key_base64"),
        (br#"{"key":"a","value_base64":"secret!"}"#, "not base64"),
        (b"{\"key\":\"secret\xe9\",\"value\":\"\"}", "byte 15 is not UTF-8"),
        (b"{\"key\":\"secret\0\",\"value\":\"\"}", "zero byte"),
        (long_key.as_bytes(), "a key of 65536 bytes"),
    ];
    for (number, (line, cause)) in bad_lines.into_iter().enumerate() {
        let before = CLEAN.replace('\n', "\r\n");
        let input = [before.as_bytes(), line, b"\n{\"key\":\"later\",\"value\":\"\"}\n"].concat();
        let ran = scratch.feed(&format!("import data{number} -"), &input);
        assert_eq!(ran.code, 2, "{}", ran.err);
        for part in ["standard input, line 4: ", cause, "3 earlier lines were committed"] {
            assert!(ran.err.contains(part), "{:?} lacks {part:?}", ran.err);
        }
        assert!(!ran.err.contains("secret"), "{}", ran.err);
        assert_eq!(scratch.ok(&format!("export data{number}")), CLEAN);
    }
}

#[test]
fn many_records_come_back_identical_and_none_shows_on_disk() {
    let scratch = Scratch::new();
    let entry =
        |number: u32| (format!("package/{number:06}"), format!("Version: {}", number * 7919));
    let line = |(key, value)| format!("{{\"key\":\"{key}\",\"value\":\"{value}\"}}\n");
    let input: String = (0..50_000).map(entry).map(line).collect();
    fs::write(scratch.path("in.jsonl"), &input).unwrap();
    scratch.ok("import data in.jsonl");
    scratch.ok("verify data");
    assert!(scratch.ok("export data") == input);

    let plain: HashSet<_> = input.as_bytes().windows(8).collect();
    for path in scratch.files("data") {
        assert!(
            !fs::read(&path).unwrap().windows(8).any(|bytes| plain.contains(bytes)),
            "{path:?}"
        );
    }
}

#[test]
fn a_commit_that_the_storage_fails_names_the_lines_in_doubt() {
    let scratch = Scratch::new();
    let line = format!("{{\"key\":\"k\",\"value\":\"{}\"}}\n", "v".repeat(1 << 19));
    fs::write(scratch.path("lines"), line.repeat(9)).unwrap();
    // No file may grow beyond 3,000 blocks of 512 bytes.
    let script = r#"trap "" XFSZ; ulimit -f 3000; exec "$0" import db lines --key-file key"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_sealstone")]).current_dir(scratch.path(""));
    let output = shell.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(6));
    assert!(message.contains("may or may not have been stored"), "{message}");
    assert!(message.contains("2 earlier lines were committed, and the next 2 may be"), "{message}");
}

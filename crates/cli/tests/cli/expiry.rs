//! Deadlines: setting and showing them, the store's time, and their way through exports and proofs.

use std::fs;
use std::time::{Duration, SystemTime};

use sealstone::Db;
use sealstone_testkit::fakes::ManualClock;
use serde_json::{Value, json};

use crate::scratch::Scratch;

const DEADLINE: &str = "2099-01-31T18:00:00.250Z";

/// Makes the store in `data` record a time that is this far ahead of the system's.
pub fn move_time_ahead(scratch: &Scratch, duration: &str) {
    let clock = ManualClock::default();
    clock.set(SystemTime::now() + humantime::parse_duration(duration).unwrap());
    let db = scratch.open_with(Db::builder().clock(clock));
    db.delete("no such key").unwrap();
    db.close().unwrap();
}

/// Runs `words`, and checks that they give `key` this time to live from some moment of their run.
#[track_caller]
fn assert_gives_ttl(scratch: &Scratch, words: &str, key: &str, ttl_seconds: u64) {
    let before = SystemTime::now() - Duration::from_millis(1);
    scratch.ok(words);
    let after = SystemTime::now();

    let shown = scratch.json(&format!("ttl data {key}"));
    let deadline = humantime::parse_rfc3339(shown["expires_at"].as_str().unwrap()).unwrap();
    let start = deadline - Duration::from_secs(ttl_seconds);
    assert!((before..=after).contains(&start), "{words}: {shown}");
    assert!((1..=ttl_seconds * 1000).contains(&shown["ttl_ms"].as_u64().unwrap()), "{shown}");
}

fn deadline_of(scratch: &Scratch, key: &str) -> Value {
    scratch.json(&format!("ttl data {key}"))["expires_at"].take()
}

#[test]
fn an_entry_is_gone_from_every_output_after_its_time_to_live() {
    let scratch = Scratch::new();
    scratch.ok("put data kept 1");
    scratch.ok("put data long 2 --ttl 30d");
    scratch.ok("put data short 3 --ttl 90s");

    move_time_ahead(&scratch, "91s");
    for words in ["get data short", "ttl data short", "expire data short --no-expiry"] {
        scratch.fails(words, 1, "not found");
    }
    assert_eq!(scratch.ok("scan data"), "kept\t1\nlong\t2\n");
    assert_eq!(scratch.json_lines("export data").len(), 2);
}

#[test]
fn durations_and_deadlines_are_read_as_people_type_them() {
    let scratch = Scratch::new();
    for (text, seconds) in [("9000s", 9000), ("1h30m", 5400), ("1.5H", 5400), ("2Days", 172_800)] {
        assert_gives_ttl(&scratch, &format!("put data a 1 --ttl {text}"), "a", seconds);
    }

    for text in [DEADLINE, "2099-01-31 19:00:00.25 +01:00", "2099-01-31t13:00:00.2491-0500"] {
        let mut put = scratch.command("put data a 1 --expires-at");
        let output = scratch.output(put.arg(text));
        assert!(output.is_success, "{text}: {}", output.text);
        assert_eq!(deadline_of(&scratch, "a"), DEADLINE, "{text}");
    }
    assert!(scratch.ok("ttl data a").ends_with(&format!("\t{DEADLINE}\n")));

    for text in [
        "2099-01-31 18:00:00+00",
        "2099-01-31 13:00:00.0-05",
        "2099-01-31T18:00Z",
        "2099-01-31 23:30 +05:30",
    ] {
        let output = scratch.output(scratch.command("put data a 1 --expires-at").arg(text));
        assert!(output.is_success, "{text}: {}", output.text);
        assert_eq!(deadline_of(&scratch, "a"), "2099-01-31T18:00:00.000Z", "{text}");
    }
}

#[test]
fn a_bad_expiry_creates_no_store_and_keeps_the_entry() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    for (option, message) in [
        ("--ttl 90", "with its unit"),
        ("--ttl 15M", "minutes or months"),
        ("--ttl 0s", "from 1ms"),
        ("--ttl 9000y", "100 years"),
        ("--expires-at 2099-01-31", "a zone"),
        ("--expires-at 2099-01-31T18:00:00", "a zone"),
        ("--expires-at 2099-01-31T18:00", "a zone"),
        ("--expires-at 2001-01-31T18:00:00Z", "has passed"),
        ("--ttl 1h --no-expiry", "cannot be used with"),
        ("--ttl 1h --clock-slack 5s", "needs --trusted-clock"),
    ] {
        for command in ["put new a 2", "import new -", "put data a 2", "expire data a"] {
            scratch.fails(&format!("{command} {option}"), 2, message);
        }
    }
    scratch.fails("expire data a", 2, "no expiry was given");

    assert!(!scratch.path("new").exists());
    assert_eq!(scratch.ok("export data"), "{\"key\":\"a\",\"value\":\"1\"}\n");
}

#[test]
fn expire_changes_the_deadline_and_keeps_the_value() {
    let scratch = Scratch::new();
    scratch.ok("init data --format-version 1");
    scratch.ok("put data a 1");
    assert_eq!(scratch.ok("ttl data a"), "never\n");

    scratch.fails(&format!("expire data a --expires-at {DEADLINE}"), 0, "upgraded the store");
    assert_eq!(
        scratch.json("get data a"),
        json!({ "key": "a", "value": "1", "expires_at": DEADLINE })
    );
    assert_gives_ttl(&scratch, "expire data a --ttl 1d", "a", 86_400);
    scratch.ok("expire data a --no-expiry");
    assert_eq!(scratch.json("get data a"), json!({ "key": "a", "value": "1" }));
}

#[test]
fn a_default_ttl_applies_unless_overridden_and_outlasts_other_changes() {
    let scratch = Scratch::new();
    scratch.ok("keyspace set data default --compression lz4");
    scratch.ok("keyspace set data default --default-ttl 1d");
    scratch.ok("keyspace set data default --sealing per-block");
    let stats = scratch.keyspace_stats("default");
    assert_eq!(stats["default_ttl_ms"], 86_400_000);
    assert_eq!(stats["compression"], "lz4");
    assert!(scratch.ok("stats data").contains("default TTL 1day"));

    assert_gives_ttl(&scratch, "put data a 1", "a", 86_400);
    fs::write(scratch.path("file"), r#"{"key":"b","value":"2"}"#).unwrap();
    assert_gives_ttl(&scratch, "import data file", "b", 86_400);
    scratch.ok("import data file --no-expiry");
    scratch.ok("put data c 3 --no-expiry");
    scratch.ok("keyspace set data default --default-ttl off");
    scratch.ok("put data d 4");
    for key in ["b", "c", "d"] {
        assert_eq!(scratch.ok(&format!("ttl data {key}")), "never\n", "{key}");
    }
}

#[test]
fn the_time_stays_ahead_until_it_is_reset() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    assert_eq!(scratch.json("stats data")["time"], Value::Null);
    scratch.ok("put data session ada --ttl 1d");
    move_time_ahead(&scratch, "1000years");
    scratch.fails("get data session", 1, "not found");
    assert!(scratch.json("stats data")["time"].as_str().unwrap() > "3000");

    assert!(scratch.ok("reset-time data").starts_with('2'));
    assert_eq!(scratch.ok("get data session"), "ada\n");
}

#[test]
fn a_read_records_no_time_but_compact_does() {
    let scratch = Scratch::new();
    let past = ManualClock::default();
    past.set(SystemTime::now() - Duration::from_secs(7200));
    let open_in_the_past = || scratch.open_with(Db::builder().clock(past.clone()));
    open_in_the_past().put_with_ttl("a", "1", Duration::from_secs(3600)).unwrap();

    scratch.fails("get data a", 1, "not found");
    assert!(open_in_the_past().contains_key("a").unwrap());
    scratch.ok("compact data");
    assert!(open_in_the_past().time().unwrap() > past.get() + Duration::from_secs(3600));
}

#[test]
fn every_form_of_export_carries_deadlines_exactly() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    scratch.ok(&format!("put data b 2 --expires-at {DEADLINE}"));
    scratch.ok("put data c 3 --expires-at 9999-12-31T23:59:59.999Z");
    scratch.ok("put data d 4 --keyspace plain");
    let lines = scratch.ok("export data");
    let second = format!(r#"{{"key":"b","value":"2","expires_at":"{DEADLINE}"}}"#);
    assert!(
        lines.starts_with(&format!("{{\"key\":\"a\",\"value\":\"1\"}}\n{second}\n")),
        "{lines}"
    );

    for format in ["jsonl", "csv", "tsv"] {
        let file = format!("entries.{format}");
        fs::write(scratch.path(&file), scratch.ok(&format!("export data --format {format}")))
            .unwrap();
        scratch.ok(&format!("import {format} {file}"));
        assert_eq!(scratch.ok(&format!("export {format}")), lines, "{format}");
    }

    let table = scratch.ok("export data --format csv");
    assert!(table.starts_with("key,value,key_base64,value_base64,expires_at\n"), "{table}");
    let table = scratch.ok("export data --format csv --keyspace plain");
    assert!(table.starts_with("key,value,key_base64,value_base64\n"), "{table}");
}

#[test]
fn an_imports_ttl_is_only_for_entries_without_a_deadline() {
    let scratch = Scratch::new();
    scratch.ok("put data stale old");
    let entries = json!([
        { "key": "a", "value": "1", "expires_at": null },
        { "key": "b", "value": "2", "expires_at": DEADLINE },
        { "key": "stale", "value": "3", "expires_at": "2001-01-01T00:00:00Z" },
    ]);
    fs::write(scratch.path("file"), entries.to_string()).unwrap();

    assert_gives_ttl(&scratch, "import data file --ttl 1d", "a", 86_400);
    assert_eq!(deadline_of(&scratch, "b"), DEADLINE);
    scratch.fails("get data stale", 1, "not found");
    scratch.fails("import other file", 0, "1 entry had expired already");
}

#[test]
fn a_deadline_that_would_have_to_be_guessed_stops_an_import() {
    let scratch = Scratch::new();
    for text in ["2099-01-31 18:00:00", "31/01/2099", "4073565600", "0001-01-01T00:00:00Z"] {
        let line = json!({ "key": "a", "value": "1", "expires_at": text });
        fs::write(scratch.path("file"), line.to_string()).unwrap();
        scratch.fails("import data file", 2, "line 1: expires_at is no deadline");

        let table = format!("key,value,key_base64,value_base64,expires_at\na,1,,,\nb,2,,,{text}\n");
        fs::write(scratch.path("file.csv"), table).unwrap();
        scratch.fails("import data file.csv", 2, "line 3: expires_at is no deadline");
    }
    assert!(!scratch.path("data").exists());
}

#[test]
fn a_padded_export_is_refused_until_it_is_trimmed() {
    let scratch = Scratch::new();
    let table = format!("key, value, key_base64, value_base64, expires_at\na, 1, , , {DEADLINE}\n");
    fs::write(scratch.path("file.csv"), table).unwrap();

    scratch.fails("import data file.csv", 2, "pass --trim");
    scratch.ok("import data file.csv --trim");
    assert_eq!(deadline_of(&scratch, "a"), DEADLINE);
}

#[test]
fn a_proof_shows_its_time_and_the_deadlines_on_all_its_pages() {
    let scratch = Scratch::new();
    scratch.ok("init data --proofs");
    let lines: String =
        (0..4000).map(|n| format!("{{\"key\":\"k{n:04}\",\"value\":\"{n:0100}\"}}\n")).collect();
    fs::write(scratch.path("file"), lines).unwrap();
    scratch.ok(&format!("import data file --expires-at {DEADLINE}"));
    scratch.ok("put data z 1");

    let proof = scratch.feed("proof range data", b"").out;
    assert!(sealstone::proof::pages(&proof).count() > 1);
    fs::write(scratch.path("proof"), proof).unwrap();
    let key = scratch.ok("proof key data");
    let check = format!("proof check proof --min-sequence 1 --public-key {}", key.trim());

    let text = scratch.ok(&check);
    assert!(text.contains("\ntime\t2") && text.ends_with("present\tz\t1\n"));
    assert_eq!(text.matches(&format!("\t{DEADLINE}\n")).count(), 4000);
    let proven = scratch.json(&check);
    assert!(proven["time"].as_str().unwrap() < DEADLINE);
    assert_eq!(proven["entries"][3999]["expires_at"], DEADLINE);
    assert_eq!(proven["entries"][4000], json!({ "key": "z", "value": "1" }));
}

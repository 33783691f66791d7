//! `changes` without `--follow`: its lines, its cursors, retention, and what an import looks like.

use std::fs;

use sealstone::Db;
use sealstone_testkit::resp::Client;
use serde_json::{Value, json};

use crate::scratch::Scratch;

pub fn with_feed() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("init data --retain-changes 256MiB");
    scratch
}

pub fn cursor(scratch: &Scratch) -> String {
    scratch.ok("changes data --cursor").trim().into()
}

/// The `changes` of each line.
fn commits(scratch: &Scratch, options: &str) -> Vec<Value> {
    let lines = scratch.json_lines(&format!("changes data {options}"));
    lines.into_iter().map(|mut line| line["changes"].take()).collect()
}

fn put(key: &str, value: &str) -> Value {
    json!({ "op": "put", "keyspace": "default", "key": key, "value": value })
}

#[test]
fn each_line_is_a_whole_commit_and_its_cursor_resumes_after_it() {
    let scratch = with_feed();
    let start = cursor(&scratch);
    scratch.ok("put data a 1 --expires-at 2099-01-31T18:00:00Z");
    let db = scratch.open_with(Db::builder());
    db.batch().put(b"\xff", b"\xfe").delete("a").delete_range("m".."n").commit().unwrap();
    db.close().unwrap();
    scratch.ok("keyspace set data logs");
    scratch.ok("keyspace set data logs --compression lz4");
    scratch.ok("keyspace drop data logs");

    let mut expiring = put("a", "1");
    expiring["expires_at"] = "2099-01-31T18:00:00.000Z".into();
    let expected = [
        json!([expiring]),
        json!([
            { "op": "put", "keyspace": "default", "key_base64": "/w==", "value_base64": "/g==" },
            { "op": "delete", "keyspace": "default", "key": "a" },
            { "op": "delete-range", "keyspace": "default", "start": "m", "end": "n" },
        ]),
        json!([{ "op": "create-keyspace", "keyspace": "logs" }]),
        json!([{ "op": "set-keyspace-options", "keyspace": "logs" }]),
        json!([{ "op": "drop-keyspace", "keyspace": "logs" }]),
    ];
    assert_eq!(commits(&scratch, "--since oldest"), expected);

    let lines = scratch.json_lines(&format!("changes data --since {start}"));
    assert_eq!(lines[4]["sequence"], scratch.json("changes data --cursor")["sequence"]);
    for (index, line) in lines.iter().enumerate() {
        let since = format!("--since {}", line["cursor"].as_str().unwrap());
        assert_eq!(commits(&scratch, &since), expected[index + 1..]);
    }
}

#[test]
fn filters_leave_commits_out_and_a_checkpoint_moves_past_those() {
    let scratch = with_feed();
    for words in ["user/1 a", "user/2 b --keyspace other", "item/1 c"] {
        scratch.ok(&format!("put data {words}"));
    }

    let filter = "--keyspace default --prefix user/";
    assert_eq!(
        commits(&scratch, &format!("--since oldest {filter}")),
        [json!([put("user/1", "a")])]
    );
    assert_eq!(commits(&scratch, "--since oldest --keyspace other").len(), 2);
    scratch.fails("changes data --since oldest --keyspace typo", 0, "no such keyspace");

    let lines = scratch.json_lines(&format!("changes data --since oldest {filter} --checkpoints"));
    let [_, checkpoint] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!(checkpoint["changes"], json!([]));
    assert_eq!(checkpoint["sequence"], scratch.json("changes data --cursor")["sequence"]);
}

#[test]
fn a_cursor_is_read_however_its_file_was_saved() {
    let scratch = with_feed();
    let saved = format!("\u{feff}{}\r\n", cursor(&scratch));
    scratch.ok("put data a 1");
    let expected = [json!([put("a", "1")])];

    assert_eq!(commits(&scratch, &format!("--since {saved}")), expected);
    let utf16 = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.into_bytes(), utf16] {
        fs::write(scratch.path("cursor"), bytes).unwrap();
        assert_eq!(commits(&scratch, "--since-file cursor"), expected);
    }

    fs::write(scratch.path("cursor"), "").unwrap();
    scratch.fails("changes data --since-file cursor", 2, "the file is empty");
    for advice in ["not a cursor", "oldest, now", "DIR --cursor", "pass --since-file"] {
        scratch.fails("changes data --since 17", 2, advice);
    }
    scratch.fails("changes data --follow", 2, "--since");
}

#[test]
fn a_cursor_of_another_history_exits_with_5() {
    let scratch = with_feed();
    scratch.ok("init foreign --retain-changes 1MiB");
    scratch.copy("data", "earlier-epoch");
    let (_server, _) = scratch.serve("serve data --socket socket");
    let mut client = Client::connect(&scratch.path("socket"));
    client.expect("SET a 1 => +OK");
    scratch.copy("data", "same-epoch");
    client.expect("SET b 2 => +OK");

    let since = format!("--since {}", cursor(&scratch));
    scratch.fails(&format!("changes foreign {since}"), 5, "another store");
    scratch.fails(&format!("changes earlier-epoch {since}"), 5, "rolled back");
    scratch.fails(&format!("changes same-epoch {since} --follow"), 5, "has lost");
    scratch.ok("put same-epoch c 3");
    scratch.fails(&format!("changes same-epoch {since}"), 5, "take a new cursor");
}

#[test]
fn retention_can_be_changed_and_a_cursor_behind_it_exits_with_7() {
    let scratch = Scratch::new();
    scratch.fails("init data --format-version 1 --retain-changes 1MiB", 2, "no change feed");
    scratch.ok("init data --format-version 1");
    scratch.ok("put data before 0");
    scratch.fails("changes data --cursor", 2, "sealstone retain-changes");
    scratch.fails("retain-changes data 1MiB", 0, "upgraded the store");
    let start = cursor(&scratch);

    scratch.ok("put data a 1");
    assert_eq!(commits(&scratch, "--since oldest"), [json!([put("a", "1")])]);
    let feed = scratch.json("stats data")["change_feed"].take();
    assert_eq!((&feed["retention_bytes"], &feed["starts_after"]), (&json!(1 << 20), &json!(1)));
    assert!(feed["retained_bytes"].as_u64().unwrap() > 0);
    assert!(scratch.ok("stats data").contains("of 1048576 bytes, after sequence 1"));

    scratch.ok("retain-changes data 1");
    scratch.ok("put data b 2");
    scratch.ok("put data c 3");
    scratch.fails(&format!("changes data --since {start}"), 7, "no longer retained");
    assert_eq!(commits(&scratch, "--since oldest").pop(), Some(json!([put("c", "3")])));

    scratch.ok("retain-changes data off");
    assert_eq!(scratch.json("stats data")["change_feed"], Value::Null);
    scratch.fails("changes data --since oldest", 2, "no change feed");
}

#[test]
fn a_store_in_a_volume_has_a_feed_that_cannot_be_followed() {
    let scratch = Scratch::new();
    scratch.ok("init data --volume --retain-changes 1MiB");
    scratch.ok("put data a 1 --volume");
    assert_eq!(commits(&scratch, "--volume --since oldest"), [json!([put("a", "1")])]);
    scratch.fails("changes data --volume --since oldest --follow", 2, "leave --follow out");
}

#[test]
fn a_large_import_shows_every_entry_unless_a_bulk_load_is_allowed() {
    // These are more than an import holds in memory, so their deadlines pass through its spill.
    const ROWS: usize = 210_000;
    let deadline_in = |row: usize| if row % 3 == 1 { "2099-01-31T18:00:00.250Z" } else { "" };
    let mut table = String::from("key,value,key_base64,value_base64,expires_at\n");
    table.extend((0..ROWS).rev().map(|row| format!("{row:06},v,,,{}\n", deadline_in(row))));
    let scratch = with_feed();
    fs::write(scratch.path("large.csv"), table).unwrap();

    scratch.ok("import data large.csv");
    let [commit] = &commits(&scratch, "--since oldest")[..] else { panic!("not one commit") };
    assert_eq!(commit.as_array().unwrap().len(), ROWS);
    for (row, change) in commit.as_array().unwrap().iter().enumerate() {
        assert_eq!(change["expires_at"].as_str().unwrap_or_default(), deadline_in(row));
    }

    scratch.ok("import data large.csv --allow-bulk-load --keyspace loaded");
    let load = commits(&scratch, "--since oldest --keyspace loaded").pop().unwrap();
    assert_eq!((&load[0]["op"], &load[0]["start"]), (&json!("load"), &json!("000000")));
    assert!(scratch.ok("export data --keyspace loaded") == scratch.ok("export data"));
}

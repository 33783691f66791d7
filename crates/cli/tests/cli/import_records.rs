//! `sealstone import` of ordinary records: tables as spreadsheets save them, and JSON.

use std::fs;

use sealstone_testkit::folder;

use crate::scratch::Scratch;

const TABLE: &str = "id,name,note\n007,Zoë,\"says \"\"hi\"\"\"\n2,Bo,\n";
const TABLE_AS_JSON: &str = "007\t{\"id\":\"007\",\"name\":\"Zoë\",\"note\":\"says \\\\\"hi\\\\\"\"}\n\
    2\t{\"id\":\"2\",\"name\":\"Bo\",\"note\":\"\"}\n";

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

/// What `scan` prints once a new store has imported the file `name`.
#[track_caller]
fn imported(name: &str, contents: impl AsRef<[u8]>, options: &str) -> String {
    let scratch = Scratch::new();
    fs::write(scratch.path(name), contents).unwrap();
    scratch.ok(&format!("import data {name} {options}"));
    scratch.ok("scan data")
}

/// The import must name `finding`, quote nothing of the file, and create no store.
#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, options: &str, finding: &str) {
    let scratch = Scratch::new();
    let ran = scratch.feed(&format!("import data - {options}"), contents.as_ref());
    assert!(ran.code == 2 && ran.err.contains(finding), "{finding}: {} {}", ran.code, ran.err);
    assert!(ran.err.contains("Nothing was stored") && !ran.err.contains("secret"), "{}", ran.err);
    assert!(!scratch.path("data").exists());
}

#[test]
fn a_table_gives_the_same_entries_however_it_was_saved() {
    let windows = TABLE.replace('\n', "\r\n");
    let semicolons = windows.replace(',', ";");
    let files: [(&str, Vec<u8>); 16] = [
        ("a.csv", TABLE.into()),
        ("A.CSV", TABLE.trim_end().into()),
        ("a.csv", format!("\u{feff}{windows}\x1a").into()),
        ("a.csv", TABLE.replace('\n', "\r").into()),
        ("a.csv", semicolons.clone().into()),
        ("a.csv", format!("\u{feff}sep=;\r\n{semicolons}").into()),
        ("a.csv", format!("\"SEP=:\"\n{}", TABLE.replace(',', ":")).into()),
        ("a.csv", format!(";;\r\n\r\n{semicolons};;\r\n ; ;\r\n").into()),
        ("a.csv", TABLE.replace('\n', ",,\n").into()),
        ("a.csv", TABLE.replace("Bo,", "Bo,,,").into()),
        ("a.csv", TABLE.replace("id,name,", "\" id \", name\u{a0},").into()),
        ("a.csv", "id,name,note\n2,Bo,\n007,Zoë,says \"hi\"".into()),
        ("a.csv", utf16(&windows)),
        ("a.tsv", TABLE.replace(',', "\t").into()),
        ("a.Tab", TABLE.replace(',', "\t").into()),
        ("a.txt", utf16(&windows.replace(',', "\t"))),
    ];
    for (number, (name, contents)) in files.iter().enumerate() {
        assert_eq!(imported(name, contents, "--key-field id"), TABLE_AS_JSON, "file {number}");
    }
}

#[test]
fn the_options_choose_the_value_and_describe_the_table() {
    let pair = "--key-field id --value-field name";
    for (name, contents, options, expected) in [
        ("a.csv", TABLE, "", "007\tZoë\n2\tBo\n"),
        ("a.csv", "ID,Name,x,x\n1,\"a\r\nb\",,\n", "", "1\ta\\r\\nb\n"),
        ("a.csv", "ID,id,name\n1,2,a\n", "", "2\ta\n"),
        ("a.json", "id:name\n1:a,b\n", "--format CSV --delimiter :", "1\ta,b\n"),
        ("a.csv", "id, name\n 1 , a\n", "--trim", "1\ta\n"),
        ("a.csv", "id, name\n1, \"Ada\"\n", "--trim", "1\tAda\n"),
        (
            "a.csv",
            "id, \"name\", c\n \"1\",\t\"A, \"\"L\"\"\" , x\n  \n",
            "--trim",
            "1\tA, \"L\"\n",
        ),
        ("a.csv", "id,name\n1, \"Ada\"\n", "--trim --literal-quotes", "1\t\"Ada\"\n"),
        ("a.tsv", "id\tname\n1\t\"a\" b\n", "--literal-quotes", "1\t\"a\" b\n"),
    ] {
        assert_eq!(imported(name, contents, &format!("{pair} {options}")), expected, "{contents}");
    }
}

#[test]
fn space_around_a_value_is_kept_and_pointed_out() {
    let scratch = Scratch::new();
    let ran = scratch.feed("import data - --format csv", b"key,value\na,1\nb, 2\n");
    assert!(ran.code == 0 && ran.err.contains("kept, first on line 3"), "{}", ran.err);
    assert_eq!(scratch.ok("get data b"), " 2\n");
}

#[test]
fn a_bad_row_is_reported_with_its_line_in_the_file() {
    let too_wide = ",".repeat(20_000);
    let too_long = "k".repeat(65_536) + ",secret";
    let rows: [(&[u8], &str); 12] = [
        (b"1,secret", "it repeats the key of line 3"),
        (b",secret", "its key, in column 1, is empty"),
        (b"secret ,a", "its key, in column 1, has white space"),
        (b"secret", "it has only 1 of the header's 2 columns"),
        (b"2,secret,more", "it has more cells"),
        (b"\xef\xbb\xbfid,name", "it repeats the header"),
        (b"2,\"secret", "the quoted cell in column 2 is never closed"),
        (
            b"2,\"secret\n3,\"b\"",
            "the quoted cell in column 2 has text after its closing quote on line 7",
        ),
        (b"\xe9,secret", "it is not UTF-8, and may be in Windows-1252"),
        (b"2,secret\0", "it holds a zero byte"),
        (too_wide.as_bytes(), "it has over 16384 columns"),
        (too_long.as_bytes(), "a key of 65536 bytes"),
    ];
    for line_break in ["\n", "\r\n", "\r"] {
        let before = "sep=,\nid,name\n1,\"two\nlines\"\n\n".replace('\n', line_break);
        for (row, finding) in rows {
            let table = [before.as_bytes(), row, b"\n9,last\n"].concat();
            assert_refused(table, "--format csv --key-field id", &format!("line 6: {finding}"));
        }
    }
}

#[test]
fn a_bad_header_or_another_kind_of_file_is_named() {
    let by_id = "--format csv --key-field id";
    for (contents, options, finding) in [
        ("secret,b\n1,2\n", by_id, "line 1: the header has no column \"id\""),
        ("Title\nid,b\n1,2\n", by_id, "line 2 looks like the header"),
        ("#TYPE secret\n\"id\";\"b\"\n1;2\n", by_id, "line 2 looks like the header"),
        ("secret,\n,\nkey,value\n1,2\n", "--format csv", "line 3 looks like the header"),
        (
            "id,b\n1,secret\n",
            "--format csv --key-field id,b",
            "several columns, but takes just one",
        ),
        (
            "id;b\n1;secret\n",
            "--format csv --key-field id;b",
            "several columns, but takes just one",
        ),
        ("{\"id\":1,\"b\":2}", "--key-field id,b", "takes just one field"),
        (
            "id,b\n1, \"secret, a\"\n",
            by_id,
            "line 2: column 2 has a space before its opening quote",
        ),
        ("id, \"b\"\n1,2\n", by_id, "line 1: column 2 has a space before its opening quote"),
        (
            "id,b\n1,\"a\" \"secret\"\n",
            "--format csv --key-field id --trim",
            "after its closing quote",
        ),
        ("id\n1,secret\n", by_id, "more cells than the header, which has 1;"),
        ("{\"secret\": [ {\"id\":1}]}", "--key-field id", "must be a top-level array"),
        ("{\"key\":\"a\",\"value\":1}", "", "value is not a string"),
        ("key,value,expires_at,secret\n", "--format csv", "added columns"),
        (
            ",key,value\n0,secret,2\n",
            "--format csv",
            "line 1: column 1 has no name, like the index",
        ),
        ("id,,b\n1,secret,2\n", by_id, "line 2: column 2 has data but no name"),
        ("id;secret;secret \n1;2;3\n", by_id, "line 1: columns 2 and 3 have the same name"),
        ("id,b,id\n1,2,3\n", by_id, "columns 1 and 3 have the same name"),
        (",id\nsecret,2\n", by_id, "line 1: column 1 has no name, like the index"),
        ("id\n1\n", "--format csv --key-field id --value-field v", "no column \"v\""),
        ("key,value,secret\n1,2,3\n", "--format csv", "pass --key-field"),
        ("PK\x03\x04", by_id, "save a workbook as CSV"),
        (TABLE, "--key-field id", "pass --format csv"),
        ("{\"id\":1}", "--key-field id --trim", "are for tables"),
    ] {
        assert_refused(contents, options, finding);
    }
}

#[test]
fn json_keeps_its_numbers_and_the_order_of_its_fields_in_any_layout() {
    let first = r#"{"z":1.10,"id":12345678901234567890123,"a":[1e400,{"b":"é ]}"}]}"#;
    let second = r#"{"id":"x","a":null}"#;
    let spread = first.replace(',', " ,\r\n\t").replace(':', ": ").replace('é', "\\u00e9");
    let files: [(&str, Vec<u8>); 6] = [
        ("a.jsonl", format!("{second}\n{first}\n").into()),
        ("a.txt", format!("\u{feff}{first}\r\n\r\n\u{feff}{second}\x1a").into()),
        ("a.json", format!("{spread}\n{second}").into()),
        ("a.JSON", format!("[{first},{second}]").into()),
        ("a", format!("\u{feff}\n[\n  {spread},\n  {second}\n]\n").into()),
        ("a.json", utf16(&format!("[{first},{second}]"))),
    ];
    for (name, contents) in &files {
        let whole = imported(name, contents, "--key-field id");
        assert_eq!(whole, format!("12345678901234567890123\t{first}\nx\t{second}\n"));
        let one_field = imported(name, contents, "--key-field id --value-field a");
        assert_eq!(one_field, "12345678901234567890123\t[1e400,{\"b\":\"é ]}\"}]\nx\tnull\n");
    }
    assert_eq!(imported("a.json", r#"[{"key":"a","value_base64":"Yg=="}]"#, ""), "a\tb\n");
    assert_eq!(imported("a.json", " [ ] ", "--key-field id"), "");
}

#[test]
fn a_bad_json_record_is_reported_with_its_line_and_item() {
    let endings: [(&[u8], &str); 13] = [
        (br#",{"id":"1"}]"#, "line 3 (item 2): it repeats the key of line 1 (item 1)"),
        (br#",{"secret":{"id":2}}]"#, "line 3 (item 2): it has no field \"id\""),
        (br#",{"id":2,"id":3}]"#, "line 3 (item 2): it has the field \"id\" more than once"),
        (br#",{"id":null}]"#, "line 3 (item 2): its key field \"id\" is empty or null"),
        (br#",{"id":["secret"]}]"#, "is not a string or a number"),
        (br#",{"id":"\ud800"}]"#, "half of a surrogate pair"),
        (
            b",{\"id\":\nsecret}]",
            "line 3 (item 2): the object is not valid JSON (expected value on line 4)",
        ),
        (b",{\"id\":\n\"\xe9\"}]", "line 4: it is not UTF-8"),
        (br#",{"id":"secret"#, "line 3 (item 2): the object does not end"),
        (b"", "line 3: the array does not end"),
        (br#"{"id":2}]"#, "line 3: a comma is missing after item 1"),
        (b",]", "line 3: a comma follows the last item"),
        (b"][]", "line 3: more follows the end of the array"),
    ];
    for (ending, finding) in endings {
        assert_refused([b"[{\"id\":\r\n1}\r", ending].concat(), "--key-field id", finding);
    }
    assert_refused(r#"["secret"]"#, "", "line 1: item 1 is not a JSON object");
    assert_refused(r#"[{"secret":1}]"#, "", "pass --key-field");
    assert_refused(
        "{\"id\":1}\n\n{\"id\":1}\n",
        "--key-field id",
        "line 3: it repeats the key of line 1",
    );
}

#[test]
fn a_table_may_have_one_column_or_an_empty_margin() {
    assert_eq!(imported("a.csv", "id\na;b\n", "--key-field id --value-field id"), "a;b\ta;b\n");
    assert_eq!(imported("a.csv", ",id\n,1\n", "--key-field id"), "1\t{\"id\":\"1\"}\n");
}

#[test]
fn the_objects_of_an_export_may_span_lines() {
    let pretty =
        "{\r\n \"key\": \"a\",\r\n \"value\": \"1\"\r\n}\r\n{\n\"key\":\"b\",\"value\":\"2\"}";
    let wrapped = "{\"key\":\"a\",\n\"value\":\"1\"} {\"key\":\"b\",\"value\":\"2\"}";
    for (contents, options) in [(pretty, ""), (pretty, "--format json"), (wrapped, "--format json")]
    {
        assert_eq!(imported("a", contents, options), "a\t1\nb\t2\n");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let record = format!("{{\"id\":1,\"a\":{}{}}}", "[".repeat(500_000), "]".repeat(500_000));
    assert!(imported("a.json", &record, "--key-field id") == format!("1\t{record}\n"));
}

#[test]
fn an_export_is_read_under_any_name_and_its_last_value_of_a_key_wins() {
    let lines = "\n{\"key\":\"a\",\"value\":\"1\"}\n{\"key\":\"a\",\"value\":\"2\"}\n";
    for name in ["a.csv", "a.tsv", "a.txt", "a.json"] {
        assert_eq!(imported(name, lines, ""), "a\t2\n", "{name}");
        assert_eq!(imported(name, "", ""), "", "{name}");
    }
}

#[test]
fn a_file_beyond_the_memory_buffer_is_stored_whole_or_not_at_all() {
    const COUNT: usize = 9000;
    let mut scratch = Scratch::new();
    let temporary = scratch.path("temporary");
    scratch.set_variable("TMPDIR", temporary.to_str().unwrap());
    scratch.ok("keyspace set data default --proofs");
    scratch.ok("put data 0 old");
    scratch.ok("put data other kept");
    let before = folder::image(&scratch.path("data"));

    let padding = "v".repeat(8000);
    let item = |number| format!("{{\"id\":{0},\"v\":\"{0}{padding}\"}}", number * 7919 % COUNT);
    let items = (0..COUNT).map(item).collect::<Vec<_>>().join(",\n");
    fs::write(scratch.path("good.json"), format!("[{items}]")).unwrap();
    fs::write(scratch.path("bad.json"), format!("[{items},{}]", item(1))).unwrap();
    let import = |name| format!("import data {name} --key-field id --value-field v");

    scratch.fails(&import("good.json"), 6, "TMPDIR");
    fs::create_dir(&temporary).unwrap();
    scratch.fails(
        &import("bad.json"),
        2,
        "line 9000 (item 9001): it repeats the key of line 2 (item 2)",
    );
    assert!(folder::image(&scratch.path("data")) == before);

    assert_eq!(scratch.json(&import("good.json"))["imported"], COUNT);
    let mut expected: Vec<_> = (0..COUNT).map(|id| format!("{id}\t{id}{padding}\n")).collect();
    expected.sort();
    assert!(scratch.ok("scan data") == expected.concat() + "other\tkept\n");
    assert!(scratch.files("temporary").is_empty());
}

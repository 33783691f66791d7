//! `sealstone export --format csv`: no cell is a formula, and importing it gives the same bytes.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::scratch::Scratch;

const FORMULA_STARTS: [char; 10] = ['=', '+', '-', '@', '\t', '\r', '＝', '＋', '－', '＠'];

/// Stores each text as a key and as its value.
fn store_with(texts: &[Vec<u8>]) -> Scratch {
    let scratch = Scratch::new();
    let line = |text| {
        let encoded = BASE64_STANDARD.encode(text);
        format!("{}\n", json!({ "key_base64": encoded, "value_base64": encoded }))
    };
    fs::write(scratch.path("lines"), texts.iter().map(line).collect::<String>()).unwrap();
    scratch.ok("import data lines");
    scratch
}

#[test]
fn formulas_are_guarded_and_binary_data_has_its_own_columns() {
    let texts: [&[u8]; 6] = [b"", b"'=1", b"'tis", b"=1+1", b"a\x1b", b"\xfb"];
    let scratch = store_with(&texts.map(Vec::from));
    let expected = r#"key,value,key_base64,value_base64
"'","","",""
"''=1","''=1","",""
"'tis","'tis","",""
"'=1+1","'=1+1","",""
"","","YRs=","YRs="
"","","'+w==","'+w=="
"#;
    assert_eq!(scratch.ok("export data --format csv"), expected);
    scratch.fails("export data --format csv --json", 2, "pass one");
}

#[test]
fn every_short_mix_of_awkward_pieces_comes_back_and_is_no_formula() {
    let plain = ["", "a", "'", "\"", ",", ";", " ", "\n", "\0", "\x1a", "\u{feff}", "\u{a0}"];
    let mut pieces = Vec::from(plain.map(Vec::from));
    pieces.extend(FORMULA_STARTS.map(|start| start.to_string().into()));
    pieces.push(vec![0xfb]);
    let mut texts = Vec::new();
    for first in &pieces {
        for second in &pieces {
            texts.extend(pieces.iter().map(|third| [&first[..], second, third].concat()));
        }
    }
    let scratch = store_with(&texts);

    for (format, delimiter) in [("csv", b','), ("tsv", b'\t')] {
        let table = scratch.ok(&format!("export data --format {format}"));
        let mut reader =
            csv::ReaderBuilder::new().delimiter(delimiter).from_reader(table.as_bytes());
        for row in reader.records() {
            for cell in &row.unwrap() {
                assert!(!cell.trim_start_matches(' ').starts_with(FORMULA_STARTS), "{cell:?}");
            }
        }

        fs::write(scratch.path(&format!("table.{format}")), table).unwrap();
        scratch.ok(&format!("import {format} table.{format}"));
        assert!(scratch.ok(&format!("export {format}")) == scratch.ok("export data"), "{format}");
    }
}

#[test]
fn only_an_export_loses_its_apostrophes() {
    let scratch = Scratch::new();
    fs::write(scratch.path("plain.csv"), "key,value\na,'=1\n").unwrap();
    scratch.fails("import plain plain.csv", 0, "apostrophe before a formula's sign was kept");
    assert_eq!(scratch.ok("get plain a"), "'=1\n");

    // This is an export that a spreadsheet has saved again.
    fs::write(scratch.path("saved.csv"), "key;value;key_base64;value_base64\r\na;'=1;;\r\n")
        .unwrap();
    for (store, fields) in [("first", ""), ("second", "--key-field key --value-field value")] {
        scratch.ok(&format!("import {store} saved.csv {fields}"));
        assert_eq!(scratch.ok(&format!("get {store} a")), "=1\n");
    }
    scratch.fails("import third saved.csv --key-field key", 2, "header of an export");
}

#[test]
fn an_empty_keyspace_gives_a_header_that_imports() {
    let scratch = store_with(&[]);
    let table = scratch.ok("export data --format csv");
    assert_eq!(table, "key,value,key_base64,value_base64\n");
    fs::write(scratch.path("empty.csv"), table).unwrap();
    assert_eq!(scratch.json("import other empty.csv")["imported"], 0);
}

#[test]
fn an_export_with_an_added_column_is_still_read_as_an_export() {
    let scratch = Scratch::new();
    let table = "note,key,value,key_base64,value_base64\nseen,'=a,,,Yg==\n";
    fs::write(scratch.path("noted.csv"), table).unwrap();
    scratch.fails("import data noted.csv", 2, "added columns");
    scratch.ok("import data noted.csv --key-field key --value-field value");
    assert_eq!(scratch.ok("scan data"), "=a\tb\n");
}

//! All that is parsed without a key, the CLI's import files included.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/cli/src/format/mod.rs"]
mod format;

use format::json_records::JsonReader;
use format::lines::Lines;
use format::reader::{Fields, RecordReader};
use format::record::{self, Record};
use format::table::{TableOptions, TableReader, exported};
use format::text::{Text, decode};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    sealstone::fuzzing::plain_inputs(input);
    let Ok(text) = decode(input) else { return };
    let mut lines = Lines::new(text);
    while let Ok(Some(line)) = lines.next() {
        if let Ok(record) = record::parse(line) {
            check_exports(&record);
        }
    }

    let fields =
        |value: Option<&str>| Some(Fields { key: "k".into(), value: value.map(Into::into) });
    for fields in [None, fields(None), fields(Some("v"))] {
        check_records(JsonReader::new(decode(input).unwrap(), fields.clone()));
        if let Some(table) = open_table(decode(input).unwrap(), fields) {
            check_records(table);
        }
    }
});

fn open_table(text: Text<'_>, fields: Option<Fields>) -> Option<TableReader<'_>> {
    let options = TableOptions {
        fields,
        delimiter: None,
        usual_delimiter: b',',
        has_quoting: true,
        trims_cells: false,
    };
    TableReader::new(text, &options).ok()
}

fn check_records(mut records: impl RecordReader) {
    while let Ok(Some((_, record))) = records.next() {
        check_exports(&record);
    }
}

/// Each form of export gives the record back.
fn check_exports(record: &Record) {
    let mut line = Vec::new();
    record::write(&mut line, &record.key, &record.value, record.deadline).unwrap();
    assert_eq!(&record::parse(str::from_utf8(&line).unwrap()).unwrap(), record);

    let mut table = Vec::new();
    let layout = exported::Layout { delimiter: b',', has_deadlines: record.deadline.is_some() };
    layout.write_header(&mut table).unwrap();
    layout.write(&mut table, &record.key, &record.value, record.deadline).unwrap();
    let mut table = open_table(Box::new(&table[..]), None).unwrap();
    assert_eq!(&table.next().unwrap().unwrap().1, record);
}

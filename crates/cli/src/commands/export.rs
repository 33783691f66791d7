//! `sealstone export`: prints a keyspace as JSON Lines, CSV or TSV.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sealstone::Iter;

use crate::failure::{Code, Failure};
use crate::format::record;
use crate::format::table::exported;
use crate::open::{Mode, StoreOptions};
use crate::output::{is_json, note, print, print_entries};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// In CSV and TSV, an apostrophe goes before any text that a spreadsheet would run as a formula
    #[arg(long, ignore_case = true, default_value = "jsonl")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
    Tsv,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    if is_json() && options.format != Format::Jsonl {
        return Err(Failure::bad_input("--json and --format ask for different output; pass one"));
    }

    store.with_store(&options.dir, Mode::Read, |db| {
        if store.keyspace.is_none() && db.keyspace_names()?.len() > 1 {
            note("this is only the default keyspace; export the others with --keyspace");
        }
        let entries = store.existing_keyspace(db, Code::BadInput)?.iter();
        match options.format {
            Format::Jsonl => print_entries(entries, record::write),
            Format::Csv => print_table(entries, b','),
            Format::Tsv => print_table(entries, b'\t'),
        }
    })
}

fn print_table(entries: Iter, delimiter: u8) -> Result<(), Failure> {
    print(|out| exported::write_header(out, delimiter))?;
    print_entries(entries, |out, key, value| exported::write(out, delimiter, key, value))
}

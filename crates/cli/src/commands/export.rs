//! `sealstone export`: prints a keyspace as JSON Lines, CSV or TSV.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sealstone::{Db, Keyspace};

use crate::failure::{Code, Failure};
use crate::format::table::exported::Layout;
use crate::open::{Mode, StoreOptions};
use crate::output::{is_json, note, print, print_entries, write_entry};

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
        let keyspace = store.existing_keyspace(db, Code::BadInput)?;
        match options.format {
            Format::Jsonl => print_entries(keyspace.iter().entries(), write_entry),
            Format::Csv => print_table(db, &keyspace, b','),
            Format::Tsv => print_table(db, &keyspace, b'\t'),
        }
    })
}

fn print_table(db: &Db, keyspace: &Keyspace, delimiter: u8) -> Result<(), Failure> {
    let layout = Layout { delimiter, has_deadlines: may_have_deadlines(db, keyspace)? };
    print(|out| layout.write_header(out))?;
    print_entries(keyspace.iter().entries(), |out, entry| {
        layout.write(out, &entry.key, &entry.value, entry.deadline)
    })
}

/// The header comes first, so this reads ahead, unless the store has never had a deadline.
fn may_have_deadlines(db: &Db, keyspace: &Keyspace) -> Result<bool, Failure> {
    if db.stats()?.time.is_none() {
        return Ok(false);
    }
    // An error is left to the export itself, which first prints all that it can.
    let mut entries = keyspace.iter().entries();
    Ok(!entries.all(|entry| entry.is_ok_and(|entry| entry.deadline.is_none())))
}

//! `sealstone scan`: prints entries or just their keys, all at once or in pages.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use clap::Args;
use sealstone::Entry;

use crate::failure::{Code, Failure};
use crate::format::json::{byte_fields, write_line};
use crate::open::{Mode, StoreOptions};
use crate::output::{Output, is_json, print_entries, write_entry, write_row};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// Only the keys that begin with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Print no values
    #[arg(long)]
    keys_only: bool,
    /// Start after this key, such as the last one of the previous page, written without escapes
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    after: Option<OsString>,
    /// Print at most this many entries
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go from the highest key to the lowest; --after then gives the keys below it
    #[arg(long)]
    reverse: bool,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let prefix = options.prefix.as_deref().unwrap_or_default();
    store.with_store(&options.dir, Mode::Read, |db| {
        let range = store.existing_keyspace(db, Code::BadInput)?.prefix(prefix.as_encoded_bytes());
        let range = match &options.after {
            Some(key) if options.reverse => range.before(key.as_encoded_bytes()),
            Some(key) => range.after(key.as_encoded_bytes()),
            None => range,
        };

        if options.keys_only {
            options.print_page(range.keys(), |out, key| write_key(out, key))
        } else {
            options.print_page(range.entries(), write_key_and_value)
        }
    })
}

impl Options {
    fn print_page<T>(
        &self,
        items: impl DoubleEndedIterator<Item = sealstone::Result<T>>,
        write: impl Fn(&mut Output, &T) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let limit = self.limit.unwrap_or(usize::MAX);
        if self.reverse {
            print_entries(items.rev().take(limit), write)
        } else {
            print_entries(items.take(limit), write)
        }
    }
}

fn write_key(out: &mut Output, key: &[u8]) -> io::Result<()> {
    if is_json() {
        return write_line(out, &byte_fields([("key", Some(key))]));
    }
    write_row(out, &[key])
}

fn write_key_and_value(out: &mut Output, entry: &Entry) -> io::Result<()> {
    if is_json() {
        return write_entry(out, entry);
    }
    write_row(out, &[&entry.key, &entry.value])
}

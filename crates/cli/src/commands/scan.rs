//! `sealstone scan`: prints the entries, or those under a prefix.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::failure::{Code, Failure};
use crate::open::{Mode, StoreOptions};
use crate::output::{is_json, print_entries, write_entry, write_row};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// Only the keys that begin with this
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let prefix = options.prefix.unwrap_or_default();
    store.with_store(&options.dir, Mode::Read, |db| {
        let entries =
            store.existing_keyspace(db, Code::BadInput)?.prefix(prefix.as_encoded_bytes());
        if is_json() {
            print_entries(entries, write_entry)
        } else {
            print_entries(entries, |out, entry| write_row(out, &[&entry.key, &entry.value]))
        }
    })
}

//! `sealstone get`: prints one key's value.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;

use crate::failure::{Code, Failure};
use crate::format::escape::{Layout, write_escaped};
use crate::open::{Mode, StoreOptions};
use crate::output::{is_json, print, write_entry};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    dir: PathBuf,
    key: OsString,
    /// Write exactly the stored bytes, even to a terminal
    #[arg(long)]
    raw: bool,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    if options.raw && is_json() {
        return Err(Failure::bad_input("--raw does not go with --json; leave one out"));
    }

    let key = options.key.as_encoded_bytes();
    let entry = store.with_store(&options.dir, Mode::Read, |db| {
        Ok(store.existing_keyspace(db, Code::NotFound)?.get_entry(key)?)
    })?;
    let entry = entry.ok_or_else(Failure::no_key)?;

    print(|out| {
        if options.raw {
            return out.write_all(&entry.value);
        }
        if is_json() {
            return write_entry(out, &entry);
        }
        if io::stdout().is_terminal() {
            write_escaped(out, &entry.value, Layout::Lines)?;
        } else {
            out.write_all(&entry.value)?;
        }
        writeln!(out)
    })
}

//! `sealstone put`: sets one key's value.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use sealstone::{Db, MAX_VALUE_BYTES};

use crate::failure::Failure;
use crate::format::record;
use crate::input::Input;
use crate::open::{ExpiryArguments, StoreOptions, note_upgrade, run_and_close};
use crate::output::note;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    dir: PathBuf,
    key: OsString,
    /// Without it, or for -, the value is exactly the bytes of standard input
    value: Option<OsString>,
    #[command(flatten)]
    when: ExpiryArguments,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let key = options.key.as_encoded_bytes();
    // The value is read before the store is locked, since it may be piped from another command on
    // the same store.
    let value = match options.value {
        Some(value) if value != "-" => value.into_encoded_bytes(),
        _ => read_value()?,
    };
    record::check_size(key, &value).map_err(Failure::bad_input)?;

    let prepare = |db: &Db| {
        options.when.check(db)?;
        store.open_keyspace(db)
    };
    let db = store.open_or_create(&options.dir, &store.key()?, prepare)?;
    run_and_close(db, |db| {
        let keyspace = prepare(db)?;
        let old_format = db.format_version();
        match options.when.expiry() {
            Some(expiry) => keyspace.put_with_expiry(key, value, expiry)?,
            None => keyspace.put(key, value)?,
        }
        note_upgrade(db, old_format, "deadlines");
        Ok(())
    })
}

fn read_value() -> Result<Vec<u8>, Failure> {
    if io::stdin().is_terminal() {
        note("type the value, and end it with Ctrl-D");
    }
    Input::stdin().read_all(MAX_VALUE_BYTES, "split the value over several keys")
}

//! `sealstone expire`: changes when one key expires.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::failure::{Code, Failure};
use crate::open::{ExpiryArguments, Mode, StoreOptions, note_upgrade};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    dir: PathBuf,
    key: OsString,
    #[command(flatten)]
    when: ExpiryArguments,
}

pub fn run(store: &StoreOptions, Options { dir, key, when }: Options) -> Result<(), Failure> {
    let Some(expiry) = when.expiry() else {
        return Err(Failure::bad_input(
            "no expiry was given; pass --ttl, --expires-at or --no-expiry",
        ));
    };

    store.with_store(&dir, Mode::Write, |db| {
        when.check(db)?;
        let keyspace = store.existing_keyspace(db, Code::NotFound)?;
        let old_format = db.format_version();
        let was_found = keyspace.set_expiry(key.as_encoded_bytes(), expiry)?;
        note_upgrade(db, old_format, "deadlines");
        if was_found { Ok(()) } else { Err(Failure::no_key()) }
    })
}

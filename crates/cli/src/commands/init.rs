//! `sealstone init`: creates an empty store.

use std::path::PathBuf;

use clap::Args;
use sealstone::{ErrorKind, KeyspaceOptions};

use crate::failure::Failure;
use crate::input::{parse_retention, read_key};
use crate::open::{Mode, StoreOptions, run_and_close};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// A key from keygen that opens the store too, and stays through rotations; keep it offline
    #[arg(long, value_name = "FILE")]
    recovery_key_file: Option<PathBuf>,
    /// Let the default keyspace give proofs
    #[arg(long)]
    proofs: bool,
    /// An earlier file format, so that earlier releases can open the store: 1 for release 0.1.0
    #[arg(long, value_name = "N")]
    format_version: Option<u16>,
    /// Turn the change feed on, and keep at least this much of the last commits, such as 256MiB
    #[arg(long, value_name = "SIZE", value_parser = parse_retention)]
    retain_changes: Option<u64>,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let dir = &options.dir;
    let recovery_key = options.recovery_key_file.as_deref().map(read_key).transpose()?;
    let mut builder = store.builder(Mode::Create)?;
    if let Some(version) = options.format_version {
        builder = builder.new_store_format(version);
    }
    if let Some(bytes @ 1..) = options.retain_changes {
        if options.format_version == Some(1) {
            return Err(Failure::bad_input(
                "format 1 has no change feed; leave out --format-version or --retain-changes",
            ));
        }
        builder = builder.retain_changes(bytes);
    }
    let key = store.key()?;

    match store.location.try_open(builder.clone().read_only(true), dir, &key)? {
        Err(error) if error.kind() == ErrorKind::NotAStore => {}
        Err(error) => return Err(error.into()),
        Ok(_) => {
            let message = format!("{dir:?} holds a store already; choose an empty directory");
            return Err(Failure::bad_input(message));
        }
    }

    builder = builder.default_keyspace(KeyspaceOptions::new().proofs(options.proofs));
    if let Some(recovery_key) = &recovery_key {
        builder = builder.recovery_key(recovery_key);
    }
    run_and_close(store.location.open(builder, dir, &key)?, |_| Ok(()))
}

//! `sealstone retain-changes`: sets how much of the change feed an existing store keeps.

use std::path::PathBuf;

use clap::Args;

use crate::failure::Failure;
use crate::input::parse_retention;
use crate::open::{Mode, StoreOptions, note_upgrade, run_and_close};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// Keep at least this much of the last commits, such as 256MiB; off deletes all that are kept
    #[arg(value_name = "SIZE|off", value_parser = parse_retention)]
    bytes: u64,
}

pub fn run(store: &StoreOptions, Options { dir, bytes }: Options) -> Result<(), Failure> {
    let builder = store.builder(Mode::Write)?;
    let key = store.key()?;
    // The open that turns the feed on has raised the format by the time that it returns.
    let open = |builder| store.location.open(builder, &dir, &key);
    let old_format = open(builder.clone().read_only(true))?.format_version();

    run_and_close(open(builder.retain_changes(bytes))?, |db| {
        note_upgrade(db, old_format, "retained changes");
        Ok(())
    })
}

//! `sealstone verify`: authenticates the whole store.

use std::path::PathBuf;

use clap::Args;

use crate::failure::Failure;
use crate::open::{Mode, StoreOptions};
use crate::output::progress;

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    store.with_store(&options.dir, Mode::Read, |db| {
        Ok(progress::through_files("verifying", db, || db.verify())?)
    })?;
    store.report_verified("store")
}

//! `sealstone reset-time`: sets the store's time back to the clock's.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::failure::Failure;
use crate::format::time;
use crate::open::{Mode, StoreOptions, run_and_close};
use crate::output::report;

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let db = store.open(store.builder(Mode::Write)?.reset_time(), &options.dir)?;
    let now = time::to_text(run_and_close(db, |db| Ok(db.time()?))?);
    report(|| json!({ "time": now }), |out| writeln!(out, "{now}"))
}

//! `sealstone upgrade-format`: raises a store to the latest file format.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::failure::Failure;
use crate::open::{Mode, StoreOptions};
use crate::output::report;

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
}

struct Versions {
    previous: u16,
    current: u16,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let Versions { previous, current } = store.with_store(&options.dir, Mode::Write, |db| {
        let previous = db.format_version();
        db.upgrade_format()?;
        Ok(Versions { previous, current: db.format_version() })
    })?;

    report(
        || json!({ "format_version": current, "previous_format_version": previous }),
        |out| {
            if previous == current {
                return writeln!(out, "the store has format {current} already");
            }
            writeln!(out, "upgraded the store from format {previous} to format {current}")
        },
    )
}

//! `sealstone reencrypt`: rewrites files under new data keys.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use sealstone::Db;

use crate::failure::{Code, Failure};
use crate::input::parse_size;
use crate::open::{Mode, StoreOptions, run_and_close};
use crate::output::progress;

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// Only this table, value file or WAL, given by its name or its data key's id
    #[arg(long, value_name = "NAME")]
    file: Option<String>,
    /// Only the files whose keys are older than this, such as 90d
    #[arg(long, value_name = "AGE", conflicts_with = "file", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// How much to rewrite in a second
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    rate: u64,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let builder = store.builder(Mode::Write)?.reencryption_rate(options.rate as usize);
    let db = store.open(builder, &options.dir)?;
    run_and_close(db, |db| progress::through_files("re-encrypting", db, || reencrypt(db, &options)))
}

fn reencrypt(db: &Db, options: &Options) -> Result<(), Failure> {
    if let Some(file) = &options.file {
        if !db.reencrypt_file(file)? {
            return Err(Failure::new(Code::NotFound, "the store no longer uses that file or key"));
        }
        return Ok(());
    }
    match options.older_than {
        Some(age) => Ok(db.reencrypt_older_than(age)?),
        None => Ok(db.reencrypt()?),
    }
}

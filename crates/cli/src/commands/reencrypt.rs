//! `sealstone reencrypt`: rewrites files under new data keys.

use std::time::Duration;

use clap::Args;

use crate::admin::tasks::{self, Reencryption};
use crate::admin::{Place, Request, Target};
use crate::failure::Failure;
use crate::input::parse_size;
use crate::open::{Mode, StoreOptions, run_and_close};

#[derive(Args)]
pub struct Options {
    /// Only this table, value file or WAL, given by its name or its data key's id
    #[arg(long, value_name = "NAME")]
    file: Option<String>,
    /// Only the files whose keys are older than this, such as 90d
    #[arg(long, value_name = "AGE", conflicts_with = "file", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// The most to rewrite in a second [default: 64MiB, or a running server's --reencryption-rate]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    rate: Option<u64>,
    #[command(flatten)]
    target: Target,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let files = match (options.file, options.older_than) {
        (Some(file), _) => Reencryption::File(file),
        (None, Some(age)) => Reencryption::OlderThan(age),
        (None, None) => Reencryption::All,
    };
    let report = match options.target.find(store)? {
        Place::Files(dir) => {
            let mut builder = store.builder(Mode::Write)?;
            if let Some(rate) = options.rate {
                builder = builder.reencryption_rate(rate as usize);
            }
            run_and_close(store.open(builder, &dir)?, |db| tasks::reencrypt(db, files))?
        }
        Place::Server(server) => {
            server.run(Request::Reencrypt { files, max_bytes_per_second: options.rate })?
        }
    };
    report.print()
}

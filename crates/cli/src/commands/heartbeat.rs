//! `sealstone heartbeat`: prints the token that `--expect` later holds the store to.

use clap::Args;

use crate::admin::{Place, Request, Target};
use crate::failure::Failure;
use crate::open::{Mode, StoreOptions};
use crate::output::Report;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let report = match options.target.find(store)? {
        Place::Files(dir) => {
            store.with_store(&dir, Mode::Write, |db| Ok(Report::heartbeat(&db.heartbeat()?)))?
        }
        Place::Server(server) => server.run(Request::Heartbeat)?,
    };
    report.print()
}

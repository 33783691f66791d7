//! `sealstone verify`: authenticates the whole store.

use clap::Args;

use crate::admin::{Place, Request, Target, tasks};
use crate::failure::Failure;
use crate::open::{Mode, StoreOptions};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let report = match options.target.find(store)? {
        Place::Files(dir) => {
            store.with_store(&dir, Mode::Read, |db| tasks::verify(db, store.freshness_source()))?
        }
        Place::Server(server) => server.run(Request::Verify)?,
    };
    report.print()
}

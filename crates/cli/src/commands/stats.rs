//! `sealstone stats`: prints what the store's files hold.

use clap::Args;

use crate::admin::{Place, Request, Target, stats};
use crate::failure::Failure;
use crate::open::{Mode, StoreOptions};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let keyspace = store.keyspace.clone();
    let report = match options.target.find(store)? {
        Place::Files(dir) => {
            store.with_store(&dir, Mode::Read, |db| stats::report(db, keyspace.as_deref()))?
        }
        Place::Server(server) => server.run(Request::Stats { keyspace })?,
    };
    report.print()
}

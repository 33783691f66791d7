//! `sealstone promote`: makes a standby the writer.

use clap::Args;

use crate::admin::{Request, RunningServer};
use crate::failure::Failure;
use crate::open::StoreOptions;
use crate::redis::ConnectOptions;

#[derive(Args)]
pub struct Options {
    /// The standby, and a user of the role admin: rediss://USER@HOST:PORT or unix://USER@PATH
    #[arg(long, value_name = "URL")]
    server: String,
    #[command(flatten)]
    connection: ConnectOptions,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let standby = RunningServer::log_in(&options.server, options.connection, store)?;
    standby.run(Request::Promote)?.print()
}

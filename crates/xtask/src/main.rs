//! `cargo xtask`: jobs that install or start things. What they install goes under `target/tools`.

mod race;
mod sgx;
mod shell;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Jobs that install or start things")]
enum Task {
    /// Race Sealstone against RocksDB and fjall; `race --help` lists the options
    #[command(disable_help_flag = true)]
    Race {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run rustfmt, clippy and the tests on the race, which is outside the workspace
    CheckRace,
    /// Build the engine for x86_64-fortanix-unknown-sgx
    SgxBuild,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Race { arguments } => race::race(&arguments),
        Task::CheckRace => race::check(),
        Task::SgxBuild => sgx::build_engine(),
    }
}

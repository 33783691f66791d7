//! `sealstone backup`: copies a store, or brings an earlier copy up to date.

use std::path::{self, Path, PathBuf};

use clap::Args;

use crate::admin::{Place, Request, RunningServer, Target, tasks};
use crate::failure::{Code, Failure};
use crate::open::{Mode, StoreOptions, is_remote};
use crate::output::Report;

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Where the copy goes. With --server, an absolute path on the server's machine, or a bucket
    #[arg(help_heading = None)]
    dest: PathBuf,
}

pub fn run(store: &StoreOptions, Options { target, dest }: Options) -> Result<(), Failure> {
    let report = match target.find(store)? {
        Place::Files(dir) => store
            .with_store(&dir, Mode::Write, |db| tasks::backup(db, &store.location, &dir, &dest))?,
        Place::Server(server) if server.is_on_this_machine() && !is_remote(&dest) => {
            back_up_on_this_machine(server, &dest)?
        }
        Place::Server(server) => server.run(Request::Backup { destination: dest.into() })?,
    };
    report.print()
}

/// The server has another working directory, and in a container it has other directories altogether.
fn back_up_on_this_machine(server: RunningServer, dest: &Path) -> Result<Report, Failure> {
    let dest = path::absolute(dest)
        .map_err(|cause| Failure::bad_input(format!("cannot back up to {dest:?}: {cause}")))?;
    let report = server.run(Request::Backup { destination: dest.clone().into() })?;
    if !dest.is_dir() {
        let message = format!(
            "the server has written the backup to a {dest:?} of its own, which cannot be seen from \
             here; choose a directory that it shares"
        );
        return Err(Failure::new(Code::Other, message));
    }
    Ok(report)
}

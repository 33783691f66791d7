//! Connects to the server, copies each of its databases, and closes the store.

use std::sync::atomic::Ordering::Relaxed;

use sealstone::Db;

use super::copy::DatabaseCopy;
use super::report::{Counts, report_counts};
use super::source::Source;
use super::survey;
use super::target::Target;
use crate::commands::import::faults::nothing_stored;
use crate::failure::Failure;
use crate::output::progress::{self, Progress};
use crate::redis::{Client, ConnectOptions, ServerUrl};

pub fn run(
    url: &ServerUrl,
    connection: &ConnectOptions,
    open_store: &dyn Fn() -> Result<Db, Failure>,
) -> Result<(), Failure> {
    let mut client = Client::connect(url, connection).map_err(nothing_stored)?;
    let databases = survey::databases(&mut client, url.database).map_err(nothing_stored)?;

    let mut source = Source { client };
    let mut target = Target::new(open_store);
    let counts = &Counts::default();
    let copy = || {
        for database in &databases {
            DatabaseCopy { database, source: &mut source, target: &mut target, counts }.run()?;
        }
        // An empty server gives an empty store, as an empty file does.
        if counts.left_out.load(Relaxed) == 0 {
            target.open()?;
        }
        Ok(())
    };
    let outcome =
        progress::show("importing", || Progress::Entries(counts.imported.load(Relaxed)), copy);

    target.close(outcome).map_err(|failure| match counts.imported.load(Relaxed) {
        0 => failure,
        _ => failure.map_message(|message| {
            format!("{message}. Some keys may have been stored, each of them whole; import again.")
        }),
    })?;
    report_counts(counts)
}

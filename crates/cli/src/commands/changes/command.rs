//! The arguments of `changes`, and the feed that they select.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use sealstone::{ChangeCursor, Changes, Db, ErrorKind, Replica};
use serde_json::json;

use super::follow::follow;
use super::printer::Printer;
use super::start::Start;
use crate::failure::Failure;
use crate::open::{Mode, StoreOptions};
use crate::output::{note, report};

#[derive(Args)]
#[command(group(ArgGroup::new("position").required(true)))]
pub struct Options {
    dir: PathBuf,
    /// Print the cursor after the last commit
    #[arg(long, group = "position", conflicts_with_all = ["follow", "prefix", "checkpoints"])]
    cursor: bool,
    /// Print the commits after this cursor; oldest gives all that are retained
    #[arg(long, value_name = "CURSOR|oldest|now", group = "position")]
    since: Option<Start>,
    /// Print the commits after the cursor in this file
    #[arg(long, value_name = "FILE", group = "position")]
    since_file: Option<PathBuf>,
    /// Keep running, and print each new commit
    #[arg(long)]
    follow: bool,
    /// How often to look for new commits
    #[arg(long, value_name = "TIME", default_value = "100ms", requires = "follow", value_parser = parse_interval)]
    poll: Duration,
    /// Only the changes to keys that begin with this, and those to whole keyspaces
    #[arg(long, value_name = "P", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// After commits that were left out, print a line with a later cursor and no changes
    #[arg(long)]
    checkpoints: bool,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let start = match &options.since_file {
        Some(path) => Start::read(path)?,
        None => options.since.clone().unwrap_or(Start::Now),
    };
    if store.location.is_volume {
        return run_on_volume(store, &options, &start);
    }

    let replica = store.open_replica(store.builder(Mode::Read)?, &options.dir)?;
    let db = replica.current()?;
    let cursor = start.cursor_in(&db)?;
    if options.cursor {
        return report_cursor(&cursor);
    }

    let mut printer = options.printer(store, &db, changes_after(&replica, &cursor)?)?;
    // This state would hold its memory for as long as the feed is followed.
    drop(db);
    if options.follow { follow(&replica, printer, options.poll) } else { printer.print_all() }
}

/// A volume has no replicas, so it is opened as for any other command that reads.
fn run_on_volume(store: &StoreOptions, options: &Options, start: &Start) -> Result<(), Failure> {
    if options.follow {
        return Err(Failure::bad_input(
            "nothing can write to a volume while it is read; leave --follow out",
        ));
    }

    store.with_store(&options.dir, Mode::Read, |db| {
        let cursor = start.cursor_in(db)?;
        if options.cursor {
            return report_cursor(&cursor);
        }
        options.printer(store, db, db.changes(&cursor)?)?.print_all()
    })
}

fn report_cursor(cursor: &ChangeCursor) -> Result<(), Failure> {
    report(
        || json!({ "cursor": cursor.to_string(), "sequence": cursor.sequence() }),
        |out| writeln!(out, "{cursor}"),
    )
}

/// A replica takes a cursor that is ahead of it for one whose commits are yet to be written. But this
/// command gives cursors only for commits that are in the files, so those have been rolled back.
fn changes_after(replica: &Replica, cursor: &ChangeCursor) -> Result<Changes, Failure> {
    let outcome = replica.changes(cursor);
    let lag = replica.lag();
    let is_beyond_files = lag.error.is_none() && cursor.sequence() > lag.sequence + lag.unanchored;
    if outcome.is_err()
        && is_beyond_files
        && let Err(refusal) = replica.current()?.changes(cursor)
    {
        return Err(refusal.into());
    }
    Ok(outcome?)
}

impl Options {
    fn printer(
        &self,
        store: &StoreOptions,
        db: &Db,
        mut changes: Changes,
    ) -> Result<Printer, Failure> {
        if let Some(name) = &store.keyspace {
            check_keyspace(db, name)?;
            changes = changes.keyspace(name);
        }
        if let Some(prefix) = &self.prefix {
            changes = changes.prefix(prefix.as_encoded_bytes());
        }
        Ok(Printer::new(changes, self.checkpoints))
    }
}

/// A keyspace that is missing or erased is no error, since the feed is how a consumer learns of that.
fn check_keyspace(db: &Db, name: &str) -> Result<(), Failure> {
    match db.find_keyspace(name) {
        Ok(Some(_)) => {}
        Ok(None) => note("the store has no such keyspace at present"),
        Err(error) if error.kind() == ErrorKind::Erased => note("the keyspace has been erased"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = humantime::parse_duration(text).ok().filter(|interval| !interval.is_zero());
    interval.ok_or("write a time above zero, such as 100ms or 5s")
}

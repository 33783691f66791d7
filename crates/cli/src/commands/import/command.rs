//! The arguments of `import`, its progress bar and its report.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::Args;
use sealstone::{Db, KeyProvider};
use serde_json::json;

use super::destination::Destination;
use super::faults::{in_input, nothing_stored};
use super::load::{EntryReader, load};
use super::redis;
use super::source::{Source, SourceOptions};
use super::staging::Staging;
use crate::failure::Failure;
use crate::input::Input;
use crate::open::{ExpiryArguments, StoreOptions, note_upgrade, run_and_close};
use crate::output::progress::{self, Progress};
use crate::output::{note, report};
use crate::redis::{ConnectOptions, ServerUrl};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// The file to read, - for standard input, or a server's URL: redis://HOST, rediss://HOST or unix://PATH
    file: PathBuf,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    when: ExpiryArguments,
    /// Bulk-load a large file even if the store has a change feed, which then shows only its range of keys
    #[arg(long)]
    allow_bulk_load: bool,
    #[command(flatten)]
    connection: ConnectOptions,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    if ServerUrl::is_meant(&options.dir.to_string_lossy()) {
        return Err(Failure::bad_input("give the store's directory first, and then the URL"));
    }
    let source = options.file.to_string_lossy();
    if ServerUrl::is_meant(&source) {
        return import_server(store, &options, &ServerUrl::parse(&source)?);
    }
    import_file(store, &options)
}

fn import_server(store: &StoreOptions, options: &Options, url: &ServerUrl) -> Result<(), Failure> {
    if store.keyspace.is_some() || options.when.expiry().is_some() {
        return Err(Failure::bad_input(
            "a server's keys keep their databases and deadlines; leave out --keyspace, --ttl, \
             --expires-at and --no-expiry",
        ));
    }
    if options.source != SourceOptions::default() || options.allow_bulk_load {
        return Err(Failure::bad_input(
            "--format, --key-field, --value-field, --delimiter, --trim, --literal-quotes and \
             --allow-bulk-load are for files; leave them out",
        ));
    }
    let key = store.key()?;
    redis::run(url, &options.connection, &|| store.open_or_create(&options.dir, &key, |_| Ok(())))
}

fn import_file(store: &StoreOptions, options: &Options) -> Result<(), Failure> {
    options.connection.refuse_any()?;
    let Input { reader, name, bytes: total } = Input::open(&options.file)?;
    let key = store.key()?;
    let bytes_read = AtomicU64::new(0);
    let is_typed = options.file == Path::new("-") && io::stdin().is_terminal();
    let bar = ReadingBar { bytes_read: &bytes_read, total, is_typed };
    let source =
        options.source.open(&options.file, CountingReader { reader, bytes_read: &bytes_read });

    let count = match source.map_err(|fault| nothing_stored(in_input(&name, fault)))? {
        Source::ExportedLines(text) => {
            let entries = EntryReader::new(text, &name)?;
            options.with_destination(store, &key, |destination| {
                bar.show("importing", || load(destination, entries))
            })?
        }
        Source::Records(mut records) => {
            let staging = bar.show("checking", || Staging::read(&mut *records, &name));
            let staging = staging.map_err(nothing_stored)?;
            let count = options.with_destination(store, &key, |destination| {
                progress::spin("importing", || staging.commit(destination, options.allow_bulk_load))
            })?;
            for remark in records.remarks() {
                note(&remark);
            }
            count
        }
    };
    report_count(count)
}

impl Options {
    /// Opens or creates the store and the keyspace, runs `import`, and closes the store.
    fn with_destination(
        &self,
        store: &StoreOptions,
        key: &dyn KeyProvider,
        import: impl FnOnce(&mut Destination) -> Result<u64, Failure>,
    ) -> Result<u64, Failure> {
        let prepare = |db: &Db| {
            self.when.check(db)?;
            store.open_keyspace(db)
        };

        run_and_close(store.open_or_create(&self.dir, key, prepare)?, |db| {
            let mut destination = Destination::new(db, prepare(db)?, self.when.expiry())?;
            let old_format = db.format_version();
            let outcome = import(&mut destination);
            note_upgrade(db, old_format, "deadlines");
            outcome.inspect(|_| destination.note_deadlines())
        })
    }
}

fn report_count(count: u64) -> Result<(), Failure> {
    let noun = if count == 1 { "entry" } else { "entries" };
    report(
        || json!({ "imported": count }),
        |_| {
            note(&format!("imported {count} {noun}"));
            Ok(())
        },
    )
}

/// Shows how much of the input has been read.
struct ReadingBar<'a> {
    bytes_read: &'a AtomicU64,
    total: Option<u64>,
    is_typed: bool,
}

impl ReadingBar<'_> {
    fn show<T>(&self, label: &str, work: impl FnOnce() -> T) -> T {
        // A progress bar would overwrite what the user types.
        if self.is_typed {
            return work();
        }
        let measure = || Progress::Bytes { done: self.bytes_read.load(Relaxed), total: self.total };
        progress::show(label, measure, work)
    }
}

struct CountingReader<'a> {
    reader: Box<dyn Read>,
    bytes_read: &'a AtomicU64,
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.bytes_read.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

//! The arguments of `import`, its progress bar and its report.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::Args;
use sealstone::Db;
use serde_json::json;

use super::faults::{in_input, nothing_stored};
use super::load::{EntryReader, load};
use super::source::{Source, SourceOptions};
use super::staging::Staging;
use crate::failure::Failure;
use crate::input::Input;
use crate::open::{StoreOptions, run_and_close};
use crate::output::progress::{self, Progress};
use crate::output::{note, report};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    /// The file to read, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    source: SourceOptions,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let Input { reader, name, bytes: total } = Input::open(&options.file)?;
    let key = store.key()?;
    let bytes_read = AtomicU64::new(0);
    let is_typed = options.file == Path::new("-") && io::stdin().is_terminal();
    let bar = ReadingBar { bytes_read: &bytes_read, total, is_typed };
    let source =
        options.source.open(&options.file, CountingReader { reader, bytes_read: &bytes_read });
    let open_store = || store.open_or_create(&options.dir, &key, |db| store.open_keyspace(db));

    let count = match source.map_err(|fault| nothing_stored(in_input(&name, fault)))? {
        Source::ExportedLines(text) => {
            let entries = EntryReader::new(text, &name)?;
            run_and_close(open_store()?, |db| {
                bar.show("importing", || load(db, &store.open_keyspace(db)?, entries))
            })?
        }
        Source::Records(mut records) => {
            let staging = bar.show("checking", || Staging::read(&mut *records, &name));
            let staging = staging.map_err(nothing_stored)?;
            let commit = |db: &Db| staging.commit(db, &store.open_keyspace(db)?);
            let count =
                run_and_close(open_store()?, |db| progress::spin("importing", || commit(db)))?;
            if let Some(remark) = records.remark() {
                note(&remark);
            }
            count
        }
    };
    report_count(count)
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

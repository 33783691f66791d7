//! Reads the JSON Lines of an export, and commits them in batches. An error says how many lines were stored.

use std::io;

use sealstone::{Batch, Db};

use super::destination::Destination;
use super::faults::{in_input, nothing_stored};
use crate::failure::Failure;
use crate::format::lines::Lines;
use crate::format::reader::{Fault, Place};
use crate::format::record::{self, Record};
use crate::format::text::{Text, invalid};

const BATCH_BYTES: usize = 1 << 20;
/// What an entry counts for beside its bytes, so that a batch of tiny entries is bounded too.
const ENTRY_OVERHEAD_BYTES: usize = 16;

pub struct EntryReader<'a> {
    lines: Lines<'a>,
    input_name: &'a str,
    /// How many lines were read and found valid, blank ones included.
    valid_lines: u64,
    /// The entry that `new` has read, until `next` returns it. `None` for an input without entries.
    first: Option<Record>,
}

impl<'a> EntryReader<'a> {
    /// Reads as far as the first entry, so that the wrong file is refused before a store or a
    /// keyspace is created for it.
    pub fn new(text: Text<'a>, input_name: &'a str) -> Result<Self, Failure> {
        let mut reader = Self { lines: Lines::new(text), input_name, valid_lines: 0, first: None };
        reader.first = reader.next().map_err(nothing_stored)?;
        Ok(reader)
    }

    fn next(&mut self) -> Result<Option<Record>, Failure> {
        self.read_entry().map_err(|cause| {
            in_input(self.input_name, Fault { place: Place::line(self.valid_lines + 1), cause })
        })
    }

    fn read_entry(&mut self) -> io::Result<Option<Record>> {
        while let Some(line) = self.lines.next()? {
            if line.is_empty() {
                self.valid_lines += 1;
                continue;
            }
            let entry = record::parse(line).map_err(invalid)?;
            self.valid_lines += 1;
            return Ok(Some(entry));
        }
        Ok(None)
    }
}

/// Stores the entries in order, and returns how many there were. If a line is bad, exactly the
/// lines before it are stored.
pub fn load(destination: &mut Destination, mut entries: EntryReader) -> Result<u64, Failure> {
    let db = destination.db;
    let mut pending = PendingBatch { db, batch: db.batch(), bytes: 0, committed_lines: 0 };
    let mut count = 0;
    let mut next = Ok(entries.first.take());
    while let Ok(Some(record)) = next {
        if pending.bytes >= BATCH_BYTES {
            // This entry's own line is not in the batch.
            pending.commit(entries.valid_lines - 1)?;
        }
        pending.bytes += record.key.len() + record.value.len() + ENTRY_OVERHEAD_BYTES;
        destination.add_to_batch(&mut pending.batch, record);
        count += 1;
        next = entries.next();
    }

    pending.commit(entries.valid_lines)?;
    match next {
        Ok(_) => Ok(count),
        Err(failure) => Err(with_outcome(failure, pending.committed_lines, 0)),
    }
}

/// What has been read and not yet committed.
struct PendingBatch<'a> {
    db: &'a Db,
    batch: Batch,
    bytes: usize,
    committed_lines: u64,
}

impl PendingBatch<'_> {
    /// The batch must hold the entries up to and including the line `last_line`.
    fn commit(&mut self, last_line: u64) -> Result<(), Failure> {
        if !self.batch.is_empty()
            && let Err(error) = self.batch.commit()
        {
            let doubtful_lines = last_line - self.committed_lines;
            return Err(with_outcome(error.into(), self.committed_lines, doubtful_lines));
        }

        self.batch = self.db.batch();
        self.bytes = 0;
        self.committed_lines = last_line;
        Ok(())
    }
}

/// Adds what was stored to the message. `doubtful_lines` are those of a commit that failed, which
/// may have reached the storage all the same.
fn with_outcome(failure: Failure, committed_lines: u64, doubtful_lines: u64) -> Failure {
    let committed = match committed_lines {
        0 => "No earlier line was committed".into(),
        1 => "1 earlier line was committed".into(),
        count => format!("{count} earlier lines were committed"),
    };
    failure.map_message(|message| match doubtful_lines {
        0 => format!("{message}. {committed}."),
        count if committed_lines == 0 => {
            format!("{message}. The lines up to line {count} may have been committed.")
        }
        count => format!("{message}. {committed}, and the next {count} may be too."),
    })
}

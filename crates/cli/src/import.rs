use std::io::{self, Read};

use sealstone::{Batch, Db, Keyspace, MAX_KEY_BYTES, MAX_VALUE_BYTES};

use crate::failure::{Code, Failure};
use crate::lines::Lines;
use crate::record;

const BATCH_BYTES: usize = 1 << 20;

/// Stores the entries of `input` in order, and returns how many there were. If a line is bad,
/// exactly the lines before it are stored.
pub fn import(db: &Db, keyspace: &Keyspace, input: impl Read, name: &str) -> Result<u64, Failure> {
    let mut import = Import {
        db,
        keyspace,
        batch: db.batch(),
        batch_bytes: 0,
        read_lines: 0,
        committed_lines: 0,
        failed_lines: 0,
        entries: 0,
    };
    let line_fault = import.read_all(input).err().map(|failure| match import.failed_lines {
        0 => failure.reworded(|cause| format!("{name}, line {}: {cause}", import.read_lines + 1)),
        _ => failure,
    });
    let commit_fault = (import.failed_lines == 0).then(|| import.commit().err()).flatten();
    let Some(failure) = commit_fault.or(line_fault) else { return Ok(import.entries) };
    let committed = match import.committed_lines {
        1 => "1 earlier line was committed".into(),
        count => format!("{count} earlier lines were committed"),
    };
    Err(failure.reworded(|message| match import.failed_lines {
        0 => format!("{message}. {committed}."),
        count => format!("{message}. {committed}, and the next {count} may be too."),
    }))
}

struct Import<'a> {
    db: &'a Db,
    keyspace: &'a Keyspace,
    batch: Batch,
    batch_bytes: usize,
    read_lines: u64,
    committed_lines: u64,
    /// The lines of a commit that the storage failed.
    failed_lines: u64,
    entries: u64,
}

impl Import<'_> {
    fn read_all(&mut self, input: impl Read) -> Result<(), Failure> {
        let mut lines = Lines::new(input).map_err(unreadable)?;
        while let Some(line) = lines.next().map_err(unreadable)? {
            if !line.is_empty() {
                let (key, value) =
                    record::parse(line).map_err(|cause| Failure::new(Code::BadInput, cause))?;
                self.add(&key, &value)?;
            }
            self.read_lines += 1;
        }
        Ok(())
    }

    fn add(&mut self, key: &[u8], value: &[u8]) -> Result<(), Failure> {
        let is_oversized = key.len() > MAX_KEY_BYTES || value.len() > MAX_VALUE_BYTES;
        if is_oversized || self.batch_bytes >= BATCH_BYTES {
            self.commit()?;
        }
        if is_oversized {
            // On its own, so that the engine's refusal takes no other line with it.
            return Ok(self.keyspace.put(key, value)?);
        }
        self.batch.put_in(self.keyspace, key, value);
        self.batch_bytes += key.len() + value.len() + 16;
        self.entries += 1;
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        if !self.batch.is_empty() {
            let lines = self.read_lines - self.committed_lines;
            self.batch.commit().inspect_err(|_| self.failed_lines = lines)?;
        }
        (self.batch, self.batch_bytes) = (self.db.batch(), 0);
        self.committed_lines = self.read_lines;
        Ok(())
    }
}

fn unreadable(cause: io::Error) -> Failure {
    match cause.kind() {
        io::ErrorKind::InvalidData => Failure::new(Code::BadInput, cause.to_string()),
        _ => sealstone::Error::io("read it", &cause).into(),
    }
}

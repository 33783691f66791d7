//! Creates a WAL and appends commit groups to it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use sealstone_platform::Result;

use super::change_log::{ChangeLog, UnwrittenGroup};
use super::record::{self, TICK};
use super::sealed::OperationSealers;
use crate::keys::{FileKey, FormatVersion, Keyring};
use crate::log::{LogSync, LogWriter};
use crate::storage::{FileGuard, FileKind, Files};
use crate::types::codec::Sink;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

/// A larger copy of a group is freed once that has been written.
const MAX_KEPT_COPY_BYTES: usize = 256 << 10;

/// A WAL that this process writes or has written, as other threads see it.
pub(crate) struct Wal {
    pub key: FileKey,
    pub log: Arc<LogSync>,
    pub guard: FileGuard,
    /// The sequence of its first operation.
    first: OnceLock<Sequence>,
    /// The last sequence in a record that has been written whole, or 0.
    last: AtomicU64,
    /// Where that record ends.
    end: AtomicU64,
}

pub(crate) struct WalWriter {
    wal: Arc<Wal>,
    log: LogWriter,
    /// The size of the file after the last group.
    file_bytes: u64,
    /// The last sequence of the current group.
    last: Sequence,
    /// For the change feed, the current group is gathered here. The log keeps nothing of a failed write.
    group: Option<Vec<u8>>,
}

impl Wal {
    /// The commits that have been written so far, if there are any.
    pub fn as_change_log(&self) -> Option<ChangeLog> {
        let last = Sequence(self.last.load(Ordering::Acquire));
        let first = *self.first.get().filter(|first| **first <= last)?;
        let file_bytes = self.end.load(Ordering::Relaxed);
        Some(ChangeLog { key: self.key.clone(), first, last, file_bytes })
    }
}

impl WalWriter {
    /// Creates a durable, empty WAL. The manifest must name it before anything is appended.
    ///
    /// The file exists before the manifest names it, so a named WAL that is missing has been
    /// removed, and was not lost in a crash.
    pub fn create(files: &Arc<Files>, keyring: &Keyring) -> Result<Self> {
        let (key, sealer) = keyring.issue(FileKind::Wal)?;
        let create = || LogWriter::create(files, key.name(), &key.header.encode(), sealer);
        let (guard, log) = FileGuard::create(files, key.name(), key.external_key_id(), create)?;
        log.syncer().sync()?;

        let wal = Arc::new(Wal {
            key,
            log: log.syncer().clone(),
            guard,
            first: OnceLock::new(),
            last: AtomicU64::new(0),
            end: AtomicU64::new(0),
        });
        Ok(Self { wal, file_bytes: log.end().offset, log, last: Sequence::ZERO, group: None })
    }

    /// Has it keep each group until that is written, if the change feed `is_on`.
    pub fn for_feed(mut self, is_on: bool) -> Self {
        self.group = is_on.then(Vec::new);
        self
    }

    /// After a failed write, the commits that the change feed would otherwise lack.
    pub fn unwritten_group(&self) -> Option<UnwrittenGroup> {
        let record = self.group.clone()?;
        let first = Sequence(u64::from_le_bytes(*record.first_chunk()?));
        Some(UnwrittenGroup { record, first, last: self.last })
    }

    pub fn wal(&self) -> &Arc<Wal> {
        &self.wal
    }

    pub fn format(&self) -> FormatVersion {
        self.wal.key.header.format
    }

    /// Begins a commit in the current group, whose sequences must be consecutive. `count` operations must
    /// follow. Only format 2 can record a `time`.
    #[inline(always)]
    pub fn begin_commit(&mut self, first: Sequence, count: u64, time: Option<Timestamp>) {
        if self.buffered_bytes() == 0 {
            self.put(&first.0.to_le_bytes());
            self.wal.first.get_or_init(|| first);
        }
        self.last = Sequence(first.0 - 1);
        if self.format() >= FormatVersion::V2 {
            record::begin_commit(self, count, time);
        }
    }

    #[inline]
    pub fn append(&mut self, mutation: &Mutation, sealers: &mut OperationSealers) {
        self.last = self.last.next();
        match &mut self.group {
            Some(group) => sealers.encode(self.last, mutation, group),
            None => sealers.encode(self.last, mutation, &mut self.log),
        }
    }

    /// Adds a whole commit that only records `time`.
    pub fn append_tick(&mut self, sequence: Sequence, time: Timestamp) {
        self.begin_commit(sequence, 1, Some(time));
        self.last = sequence;
        self.put_byte(TICK);
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    /// The size of the current group.
    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.group.as_ref().map_or(self.log.record_bytes(), Vec::len)
    }

    /// Fails if a write or a sync has.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.log.check()
    }

    /// Seals the current group, if any, and hands it to the storage. Returns how much the file
    /// grew.
    #[inline]
    pub fn write_group(&mut self) -> Result<u64> {
        if self.buffered_bytes() == 0 {
            self.check()?;
        } else {
            self.write_record()?;
            self.wal.end.store(self.log.end().offset, Ordering::Relaxed);
            self.wal.last.store(self.last.0, Ordering::Release);
        }

        let previous_bytes = self.file_bytes;
        self.file_bytes = self.log.end().offset;
        Ok(self.file_bytes - previous_bytes)
    }

    #[inline]
    fn write_record(&mut self) -> Result<()> {
        let Some(group) = &mut self.group else { return self.log.end_record() };
        self.log.put(group);
        self.log.end_record()?;
        group.clear();
        group.shrink_to(MAX_KEPT_COPY_BYTES);
        Ok(())
    }
}

/// Adds to the current group.
impl Sink for WalWriter {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        match &mut self.group {
            Some(group) => group.put(bytes),
            None => self.log.put(bytes),
        }
    }
}

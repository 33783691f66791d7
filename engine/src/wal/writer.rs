//! Creates a WAL and appends commit groups to it.

use std::sync::Arc;

use sealstone_platform::Result;

use crate::keys::{FileKey, Keyring};
use crate::log::{LogSync, LogWriter};
use crate::storage::{FileGuard, FileKind, Files};
use crate::types::codec::Sink;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;

/// A WAL that this process writes or has written, as other threads see it.
pub(crate) struct Wal {
    pub key: FileKey,
    pub log: Arc<LogSync>,
    pub guard: FileGuard,
}

pub(crate) struct WalWriter {
    wal: Arc<Wal>,
    log: LogWriter,
    /// The size of the file after the last group.
    file_bytes: u64,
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

        let wal = Arc::new(Wal { key, log: log.syncer().clone(), guard });
        Ok(Self { wal, file_bytes: log.end().offset, log })
    }

    pub fn wal(&self) -> &Arc<Wal> {
        &self.wal
    }

    /// Adds to the current group. Sequences must be consecutive.
    #[inline]
    pub fn append(&mut self, sequence: Sequence, mutation: &Mutation) {
        if self.log.record_bytes() == 0 {
            self.log.put(&sequence.0.to_le_bytes());
        }
        mutation.encode(&mut self.log);
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    /// The size of the current group.
    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.log.record_bytes()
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
        if self.log.record_bytes() == 0 {
            self.check()?;
        } else {
            self.log.end_record()?;
        }

        let previous_bytes = self.file_bytes;
        self.file_bytes = self.log.end().offset;
        Ok(self.file_bytes - previous_bytes)
    }
}

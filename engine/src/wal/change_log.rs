//! A log of commits that the change feed reads: a WAL, or a copy of one under another key.

use std::ops::RangeInclusive;
use std::sync::Arc;

use sealstone_platform::{Error, Result};

use super::reader::open;
use super::record::Record;
use crate::keys::{FileKey, FormatVersion, Keyring, StoreId};
use crate::log::{LogReader, LogWriter};
use crate::storage::{FileGuard, FileKind, Files, InputFile};
use crate::types::codec::{Decoder, Parsed, Sink, ensure};
use crate::types::sequence::Sequence;

#[derive(Clone)]
pub(crate) struct ChangeLog {
    pub key: FileKey,
    /// The first and the last operation. It has all between, except those made in the manifest.
    pub first: Sequence,
    pub last: Sequence,
    /// Where the record of `last` ends. It is known only for a log that this process wrote, or that
    /// the manifest retains, and is otherwise 0.
    pub file_bytes: u64,
}

/// The record that a WAL has failed to take. A flush makes its commits durable instead.
pub(crate) struct UnwrittenGroup {
    pub(super) record: Vec<u8>,
    pub(super) first: Sequence,
    pub(super) last: Sequence,
}

impl UnwrittenGroup {
    /// Like [`ChangeLog::copy`].
    pub fn write(&self, files: &Arc<Files>, keyring: &Keyring) -> Result<(ChangeLog, FileGuard)> {
        ChangeLog::write(files, keyring, self.first..=self.last, |log| {
            log.put(&self.record);
            log.end_record()
        })
    }
}

impl ChangeLog {
    pub fn reader<'a>(&self, file: &'a InputFile) -> Result<LogReader<'a>> {
        open(file, &self.key, file.size()?)
    }

    /// The error for a log whose records end too early.
    pub fn cut_short(file: &InputFile) -> Error {
        file.label.tampered("it lacks commits that the change feed must have")
    }

    /// Reads the file anew, and authenticates all its commits.
    pub fn verify(&self, files: &Files) -> Result<()> {
        files.drop_cached(self.key.name());
        self.for_each_record(files, |_| Ok(()))
    }

    /// Writes the commits into a durable new file. Until a manifest names it, dropping the guard deletes it.
    pub fn copy(&self, files: &Arc<Files>, keyring: &Keyring) -> Result<(Self, FileGuard)> {
        Self::write(files, keyring, self.first..=self.last, |log| {
            self.for_each_record(files, |record| {
                log.put(record);
                log.end_record()
            })
        })
    }

    pub fn encode(&self, out: &mut impl Sink, store_format: FormatVersion) {
        out.put_byte(self.key.name().kind as u8);
        self.key.encode(out, store_format);
        out.put_varint(self.first.0);
        out.put_varint(self.last.0);
        out.put_varint(self.file_bytes);
    }

    pub fn decode(
        input: &mut Decoder,
        store: StoreId,
        store_format: FormatVersion,
    ) -> Parsed<Self> {
        let kind = FileKind::decode(input)?;
        ensure(matches!(kind, FileKind::Wal | FileKind::Changes), "a change log is no log")?;
        let key = FileKey::decode(input, store, store_format, kind)?;
        let first = Sequence::decode(input)?;
        let last = Sequence::decode(input)?;
        let file_bytes = input.size(sealstone_crypto::MAX_SEALED_BYTES as usize)? as u64;
        Ok(Self { key, first, last, file_bytes })
    }

    fn write(
        files: &Arc<Files>,
        keyring: &Keyring,
        sequences: RangeInclusive<Sequence>,
        fill: impl FnOnce(&mut LogWriter) -> Result<()>,
    ) -> Result<(Self, FileGuard)> {
        let (key, sealer) = keyring.issue(FileKind::Changes)?;
        let create = || LogWriter::create(files, key.name(), &key.header.encode(), sealer);
        let (guard, mut log) = FileGuard::create(files, key.name(), key.external_key_id(), create)?;
        fill(&mut log)?;
        log.syncer().sync()?;
        let (first, last) = sequences.into_inner();
        Ok((Self { key, first, last, file_bytes: log.end().offset }, guard))
    }

    /// It ends with the record of the last commit. What a failed write has left after that is ignored.
    fn for_each_record(
        &self,
        files: &Files,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let file = files.open(self.key.name())?;
        let malformed = |fault| file.label.malformed(fault);
        let mut log = self.reader(&file)?;
        while let Some(bytes) = log.next_record()? {
            let mut record = Record::new(bytes, self.key.header.format).map_err(malformed)?;
            while record.next_operation().map_err(malformed)?.is_some() {}
            visit(bytes)?;
            if record.sequence > self.last {
                return Ok(());
            }
        }
        Err(Self::cut_short(&file))
    }
}

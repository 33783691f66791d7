//! The log and the memtable on their own, for the benchmarks. This is not part of the API.

use bytes::Bytes;
use sealstone_crypto::Suite;
use sealstone_platform::{Result, Storage};

use crate::keys::{FormatVersion, Keyring, StoreId};
use crate::log::LogWriter;
use crate::memtable::MemtableWriter;
use crate::storage::{FileId, FileKind, Files};
use crate::types::codec::Sink;
use crate::types::cursor::LookupKey;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::Limits;
use crate::types::operation::{Mutation, Operation};
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

pub struct Log(LogWriter);

impl Log {
    pub fn create(storage: impl Storage) -> Result<Self> {
        let keyring =
            Keyring::new(StoreId([1; 16]), FormatVersion::V1, Suite::default(), FileId::default());
        let (key, sealer) = keyring.issue(FileKind::Wal)?;
        let files = Files::new(Box::new(storage));
        LogWriter::create(&files, key.name(), &key.header.encode(), sealer).map(Self)
    }

    pub fn append(&mut self, record: &[u8]) -> Result<()> {
        self.0.put(record);
        self.0.end_record()
    }
}

pub struct Memtable {
    writer: MemtableWriter,
    last_sequence: Sequence,
}

impl Memtable {
    pub fn new(expected_bytes: usize) -> Self {
        let writer = MemtableWriter::new(expected_bytes, [KeyspaceId::DEFAULT]);
        Self { writer, last_sequence: Sequence::ZERO }
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let operation = Operation::put(key, value, Timestamp::NEVER, &Limits::MAX)?;
        self.last_sequence = self.last_sequence.next();
        self.writer
            .apply(self.last_sequence, Mutation { keyspace: KeyspaceId::DEFAULT, operation });
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> Option<Bytes> {
        let memtable = &self.writer.memtables()[&KeyspaceId::DEFAULT];
        let found = memtable.get(LookupKey::new(key, self.last_sequence)).ok()?;
        Some(found?.into_stored()?.value)
    }
}

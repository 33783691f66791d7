//! Entry points for the fuzz targets. Each panics if it finds a fault. This is not part of the API.

use sealstone_crypto::{Suite, hash};
use sealstone_trust::freshness::Record;
use sealstone_trust::keys::key_file;

use crate::keys::{FileHeader, FormatVersion, Keyring, StoreId};
use crate::log::LogWriter;
use crate::memtable::MemtableWriter;
use crate::storage::{FileId, FileKind, FileName, Files};
use crate::types::codec::Sink;
use crate::types::cursor::LookupKey;
use crate::types::sequence::Sequence;
use crate::{ChangeCursor, Heartbeat, MemoryStorage, feed, log, manifest, table, wal};

/// What is parsed without a key: names, heartbeats, anchors, key files, headers and key slots.
pub fn plain_inputs(input: &[u8]) {
    if let Ok(text) = str::from_utf8(input) {
        FileName::parse(text);
        if let Some(record) = Record::parse(text) {
            assert_eq!(Record::parse(&record.to_string()), Some(record));
        }
        if let Ok(cursor) = text.parse::<ChangeCursor>() {
            assert_eq!(cursor.to_string().parse().ok(), Some(cursor));
        }
        if let Ok(heartbeat) = text.parse::<Heartbeat>() {
            assert_eq!(heartbeat.to_string().parse().ok(), Some(heartbeat));
        }
    }

    let _ = key_file::parse(input);
    let _ = key_file::parse_line(input);
    manifest::fuzzing::parse_preamble(input);

    let _ = FileHeader::decode(input);
    // A fuzzer would not guess a header's checksum, so the input gets the right one.
    if let Some(fields) = input.get(..60) {
        let checked = [fields, &hash(fields)[..4]].concat();
        if let Ok(header) = FileHeader::decode(&checked) {
            assert_eq!(header.encode(), checked);
        }
    }
}

/// The frames of a log.
pub fn log_frames(input: &[u8]) {
    log::fuzzing::parse(input);
}

/// The records of the manifest and of the WAL, behind their seal, as recovery and the feed read them.
pub fn sealed_records(input: &[u8]) {
    manifest::fuzzing::parse_record(input);
    manifest::fuzzing::parse_sealed_file(input);

    for format in [FormatVersion::V1, FormatVersion::V2] {
        wal_record(input, format);
    }
}

fn wal_record(input: &[u8], format: FormatVersion) {
    let files = Files::new(Box::new(MemoryStorage::new()));
    let keyring = Keyring::new(StoreId([1; 16]), format, Suite::default(), FileId::default());
    let (key, sealer) = keyring.issue(FileKind::Wal).unwrap();
    let mut log = LogWriter::create(&files, key.name(), &key.header.encode(), sealer).unwrap();
    log.put(input);
    log.end_record().unwrap();
    feed::fuzzing::read_log(&files, &key);

    let mut memtables = MemtableWriter::new(0, []);
    let mut last = Sequence::ZERO;
    let _ = wal::replay(&files, &key, &mut last, std::convert::identity, |logged| {
        if let wal::Content::Mutation(mutation) = logged.content {
            memtables.add_keyspace(mutation.keyspace);
            memtables.apply(logged.sequence, mutation);
        }
        Ok(())
    });
    for memtable in memtables.memtables().values() {
        memtable.get(LookupKey::new(b"a", last)).unwrap();
    }
}

/// The root, partitions and key blocks of a table, behind their seal.
pub fn sealed_table(input: &[u8]) {
    table::fuzzing::parse(input);
}

/// The keys and values of typed keyspaces.
#[cfg(feature = "serde")]
pub fn typed_entries(input: &[u8]) {
    crate::api::typed::fuzz(input);
}

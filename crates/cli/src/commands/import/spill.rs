//! A temporary store for the records of an import that do not fit in memory.
//!
//! Its key is never written down, so the files are useless to anyone even if a crash leaves them behind.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use sealstone::{Db, Keyspace, RootKey};
use tempfile::TempDir;

use crate::failure::{Code, Failure};
use crate::format::reader::Place;
use crate::format::record::Record;
use crate::format::time;

/// Stands for the deadline of a record that has none.
const NO_DEADLINE: u64 = u64::MAX;

/// What is kept under a record's key.
pub struct Staged {
    pub place: Place,
    pub value: Vec<u8>,
    pub deadline: Option<SystemTime>,
}

impl Staged {
    pub fn into_record(self, key: Vec<u8>) -> Record {
        Record { key, value: self.value, deadline: self.deadline }
    }
}

pub struct Spill {
    /// Each record's place and deadline. A value can be too large to have them added to it. A deadline is
    /// only data here, since a record that expired in this store would go missing from the import.
    details: Keyspace,
    /// Its default keyspace holds the values.
    db: Db,
    /// It comes last, so that it is removed after the store has been closed.
    _folder: TempDir,
}

impl Spill {
    pub fn create() -> Result<Self, Failure> {
        let folder = TempDir::with_prefix("sealstone-import-")
            .map_err(|cause| failed(sealstone::Error::io("create a directory", &cause)))?;
        let db = Db::open(folder.path(), &RootKey::generate()?).map_err(failed)?;
        let details = db.keyspace("details").map_err(failed)?;
        Ok(Self { details, db, _folder: folder })
    }

    pub fn add(&self, records: BTreeMap<Vec<u8>, Staged>) -> Result<(), Failure> {
        let load = || {
            let mut details = self.details.bulk_load()?;
            let mut values = self.db.bulk_load()?;
            for (key, Staged { place, value, deadline }) in records {
                details.put(&key, encode_details(place, deadline))?;
                values.put(&key, value)?;
            }
            details.commit()?;
            values.commit()
        };
        load().map(drop).map_err(failed)
    }

    /// Where the record with `key` was read, if there is one.
    pub fn place_of(&self, key: &[u8]) -> Result<Option<Place>, Failure> {
        Ok(self.details.get(key).map_err(failed)?.map(|bytes| decode_place(&bytes)))
    }

    /// In the order of their keys.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, Failure>> {
        self.db.iter().zip(self.details.iter()).map(|(entry, details)| {
            let (key, value) = entry.map_err(failed)?;
            let (_, details) = details.map_err(failed)?;
            Ok(Record { key: key.into(), value: value.into(), deadline: decode_deadline(&details) })
        })
    }
}

/// Items are counted from 1, so 0 stands for none.
fn encode_details(place: Place, deadline: Option<SystemTime>) -> Vec<u8> {
    let millis = deadline.map_or(NO_DEADLINE, |deadline| {
        deadline.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    });
    [place.line, place.item.unwrap_or(0), millis].map(u64::to_le_bytes).concat()
}

fn decode_deadline(bytes: &[u8]) -> Option<SystemTime> {
    let (numbers, _) = bytes.as_chunks();
    let millis = u64::from_le_bytes(numbers[2]);
    (millis != NO_DEADLINE).then(|| time::from_millis(millis))
}

fn decode_place(bytes: &[u8]) -> Place {
    let (numbers, _) = bytes.as_chunks();
    let item = u64::from_le_bytes(numbers[1]);
    Place { line: u64::from_le_bytes(numbers[0]), item: (item > 0).then_some(item) }
}

/// Whatever its kind, such an error says nothing about the user's store or input.
fn failed(error: sealstone::Error) -> Failure {
    let message =
        format!("cannot sort the records in temporary files, which TMPDIR places: {error}");
    Failure::new(Code::Other, message)
}

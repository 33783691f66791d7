//! A temporary store for the records of an import that do not fit in memory.
//!
//! Its key is never written down, so the files are useless to anyone even if a crash leaves them behind.

use std::collections::BTreeMap;

use sealstone::{Db, Keyspace, RootKey};
use tempfile::TempDir;

use crate::failure::{Code, Failure};
use crate::format::reader::Place;
use crate::format::record::Record;

/// What is kept under a record's key.
pub struct Staged {
    pub place: Place,
    pub value: Vec<u8>,
}

pub struct Spill {
    /// A keyspace of their own, since a value can be too large to have its place added to it.
    places: Keyspace,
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
        let places = db.keyspace("places").map_err(failed)?;
        Ok(Self { places, db, _folder: folder })
    }

    pub fn add(&self, records: BTreeMap<Vec<u8>, Staged>) -> Result<(), Failure> {
        let load = || {
            let mut places = self.places.bulk_load()?;
            let mut values = self.db.bulk_load()?;
            for (key, Staged { place, value }) in records {
                places.put(&key, encode_place(place))?;
                values.put(&key, value)?;
            }
            places.commit()?;
            values.commit()
        };
        load().map(drop).map_err(failed)
    }

    /// Where the record with `key` was read, if there is one.
    pub fn place_of(&self, key: &[u8]) -> Result<Option<Place>, Failure> {
        Ok(self.places.get(key).map_err(failed)?.map(|bytes| decode_place(&bytes)))
    }

    /// In the order of their keys.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, Failure>> {
        self.db.iter().map(|entry| {
            let (key, value) = entry.map_err(failed)?;
            Ok(Record { key: key.into(), value: value.into() })
        })
    }
}

/// Items are counted from 1, so 0 stands for none.
fn encode_place(place: Place) -> Vec<u8> {
    [place.line.to_le_bytes(), place.item.unwrap_or(0).to_le_bytes()].concat()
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

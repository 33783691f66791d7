//! Holds a file's records until all have been checked, and then stores them in one commit.
//!
//! They are sorted on the way, which reveals repeated keys, and lets a large file be a bulk load.

use std::collections::BTreeMap;
use std::mem;

use sealstone::{Db, Keyspace};

use super::faults::in_input;
use super::spill::{Spill, Staged};
use crate::failure::Failure;
use crate::format::reader::{Place, RecordReader};
use crate::format::record::Record;

/// Once the records in memory take this much, they move to the spill.
const BUFFER_BYTES: usize = 32 << 20;
/// What a record takes in memory beside its bytes.
const RECORD_OVERHEAD_BYTES: usize = 160;

#[derive(Default)]
pub struct Staging {
    buffer: BTreeMap<Vec<u8>, Staged>,
    buffer_bytes: usize,
    spill: Option<Spill>,
}

impl Staging {
    pub fn read(records: &mut dyn RecordReader, input_name: &str) -> Result<Self, Failure> {
        let mut staging = Self::default();
        while let Some((place, record)) = records.next().map_err(|at| in_input(input_name, at))? {
            if let Some(first) = staging.place_of(&record.key)? {
                let problem =
                    format!("it repeats the key of {first}; remove one, or choose another field");
                return Err(in_input(input_name, place.fault(problem)));
            }
            staging.add(place, record)?;
        }

        if staging.spill.is_some() {
            staging.spill_buffer()?;
        }
        Ok(staging)
    }

    /// Stores all the records or none, and returns how many there are.
    pub fn commit(self, db: &Db, keyspace: &Keyspace) -> Result<u64, Failure> {
        if let Some(spill) = &self.spill {
            let mut load = keyspace.bulk_load()?;
            for record in spill.records() {
                let Record { key, value } = record?;
                load.put(key, value)?;
            }
            return Ok(load.commit()?);
        }

        let mut batch = db.batch();
        for (key, staged) in self.buffer {
            batch.put_in(keyspace, key, staged.value);
        }
        if !batch.is_empty() {
            batch.commit()?;
        }
        Ok(batch.len() as u64)
    }

    fn place_of(&self, key: &[u8]) -> Result<Option<Place>, Failure> {
        match (self.buffer.get(key), &self.spill) {
            (Some(staged), _) => Ok(Some(staged.place)),
            (None, Some(spill)) => spill.place_of(key),
            (None, None) => Ok(None),
        }
    }

    fn add(&mut self, place: Place, Record { key, value }: Record) -> Result<(), Failure> {
        if self.buffer_bytes >= BUFFER_BYTES {
            self.spill_buffer()?;
        }
        self.buffer_bytes += key.capacity() + value.capacity() + RECORD_OVERHEAD_BYTES;
        self.buffer.insert(key, Staged { place, value });
        Ok(())
    }

    fn spill_buffer(&mut self) -> Result<(), Failure> {
        let spill = match &self.spill {
            Some(spill) => spill,
            None => self.spill.insert(Spill::create()?),
        };
        self.buffer_bytes = 0;
        spill.add(mem::take(&mut self.buffer))
    }
}

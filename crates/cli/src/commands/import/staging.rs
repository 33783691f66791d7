//! Holds a file's records until all have been checked, and then stores them in one commit.
//!
//! They are sorted on the way, which reveals repeated keys, and lets a large file be a bulk load.

use std::collections::BTreeMap;
use std::mem;

use sealstone::ErrorKind;

use super::destination::Destination;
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
    pub fn commit(
        self,
        destination: &mut Destination,
        allows_bulk_load: bool,
    ) -> Result<u64, Failure> {
        let Some(spill) = &self.spill else {
            let records = self.buffer.into_iter().map(|(key, staged)| Ok(staged.into_record(key)));
            return commit_batch(destination, records);
        };

        // A change feed shows a bulk load only as a range, so its consumers would get no entries.
        if allows_bulk_load || destination.db.change_feed_stats()?.is_none() {
            commit_load(destination, spill.records())
        } else {
            commit_batch(destination, spill.records())
        }
    }

    fn place_of(&self, key: &[u8]) -> Result<Option<Place>, Failure> {
        match (self.buffer.get(key), &self.spill) {
            (Some(staged), _) => Ok(Some(staged.place)),
            (None, Some(spill)) => spill.place_of(key),
            (None, None) => Ok(None),
        }
    }

    fn add(&mut self, place: Place, record: Record) -> Result<(), Failure> {
        let Record { key, value, deadline } = record;
        if self.buffer_bytes >= BUFFER_BYTES {
            self.spill_buffer()?;
        }
        self.buffer_bytes += key.capacity() + value.capacity() + RECORD_OVERHEAD_BYTES;
        self.buffer.insert(key, Staged { place, value, deadline });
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

fn commit_batch(
    destination: &mut Destination,
    records: impl Iterator<Item = Result<Record, Failure>>,
) -> Result<u64, Failure> {
    let mut batch = destination.db.batch();
    for record in records {
        destination.add_to_batch(&mut batch, record?);
    }

    if batch.is_empty() {
        return Ok(0);
    }

    match batch.commit() {
        Ok(()) => Ok(batch.len() as u64),
        // Each record's own size and deadline have been checked, which leaves the size of them all.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Err(Failure::bad_input(format!(
            "the records do not fit into one commit of the change feed ({error}). Nothing was \
             stored. Split the file, or pass --allow-bulk-load"
        ))),
        Err(error) => Err(error.into()),
    }
}

fn commit_load(
    destination: &mut Destination,
    records: impl Iterator<Item = Result<Record, Failure>>,
) -> Result<u64, Failure> {
    let mut load = destination.keyspace.bulk_load()?;
    for record in records {
        destination.add_to_load(&mut load, record?)?;
    }
    Ok(load.commit()?)
}

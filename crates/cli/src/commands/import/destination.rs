//! The keyspace that an import writes to, and the deadline that each record gets there.

use std::time::SystemTime;

use sealstone::{Batch, BulkLoad, Db, Expiry, Keyspace};

use crate::failure::Failure;
use crate::format::record::Record;
use crate::output::note;

pub struct Destination<'a> {
    pub db: &'a Db,
    pub keyspace: Keyspace,
    /// For the records that have no deadline. `None` leaves those to the keyspace's default.
    fallback: Option<Expiry>,
    /// The store's time when the import began.
    began: SystemTime,
    expired_count: u64,
}

impl<'a> Destination<'a> {
    pub fn new(db: &'a Db, keyspace: Keyspace, fallback: Option<Expiry>) -> Result<Self, Failure> {
        Ok(Self { db, keyspace, fallback, began: db.time()?, expired_count: 0 })
    }

    pub fn add_to_batch(&mut self, batch: &mut Batch, record: Record) {
        match self.admit(&record) {
            Some(expiry) => {
                batch.put_with_expiry_in(&self.keyspace, record.key, record.value, expiry)
            }
            None => batch.put_in(&self.keyspace, record.key, record.value),
        };
    }

    pub fn add_to_load(&mut self, load: &mut BulkLoad, record: Record) -> sealstone::Result<()> {
        match self.admit(&record) {
            Some(expiry) => load.put_with_expiry(record.key, record.value, expiry),
            None => load.put(record.key, record.value),
        }
    }

    /// Such entries count as imported, so the user would look for them in vain.
    pub fn note_expired(&self) {
        match self.expired_count {
            0 => {}
            1 => note("1 entry had expired already, so its key is now absent"),
            count => {
                note(&format!("{count} entries had expired already, so their keys are now absent"))
            }
        }
    }

    /// Counts the record if it has expired, and returns its expiry.
    fn admit(&mut self, record: &Record) -> Option<Expiry> {
        let Some(deadline) = record.deadline else { return self.fallback };
        if deadline <= self.began {
            self.expired_count += 1;
        }
        Some(Expiry::At(deadline))
    }
}

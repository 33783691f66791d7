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
    has_default_ttl: bool,
    /// How many records got the keyspace's default TTL.
    defaulted_count: u64,
}

impl<'a> Destination<'a> {
    pub fn new(db: &'a Db, keyspace: Keyspace, fallback: Option<Expiry>) -> Result<Self, Failure> {
        let has_default_ttl = keyspace.options()?.default_ttl.is_some();
        let began = db.time()?;
        Ok(Self {
            db,
            keyspace,
            fallback,
            began,
            expired_count: 0,
            has_default_ttl,
            defaulted_count: 0,
        })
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

    /// Points out the entries that count as imported, but that the user may look for in vain.
    pub fn note_deadlines(&self) {
        if self.defaulted_count > 0 {
            let noun = if self.defaulted_count == 1 { "entry" } else { "entries" };
            note(&format!(
                "{} {noun} without a deadline got the keyspace's default TTL; to keep such entries \
                 for good, import again with --no-expiry",
                self.defaulted_count
            ));
        }
        match self.expired_count {
            0 => {}
            1 => note("1 entry had expired already, so its key is now absent"),
            count => {
                note(&format!("{count} entries had expired already, so their keys are now absent"))
            }
        }
    }

    /// Counts the record for the notes, and returns its expiry.
    fn admit(&mut self, record: &Record) -> Option<Expiry> {
        let Some(deadline) = record.deadline else {
            self.defaulted_count += u64::from(self.has_default_ttl && self.fallback.is_none());
            return self.fallback;
        };
        if deadline <= self.began {
            self.expired_count += 1;
        }
        Some(Expiry::At(deadline))
    }
}

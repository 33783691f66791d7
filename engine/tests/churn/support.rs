//! Stores and keys that the churn tests share.

use sealstone::{Builder, Db, MemoryStorage};
use sealstone_testkit::key;

pub fn open(builder: Builder) -> Db {
    builder.open_storage(MemoryStorage::new(), &key()).unwrap()
}

/// Keys that sort as their numbers do.
pub fn numbered(number: u32) -> [u8; 4] {
    number.to_be_bytes()
}

pub fn table_entries(db: &Db) -> u64 {
    let stats = db.stats().unwrap();
    stats.keyspaces.iter().flat_map(|keyspace| &keyspace.levels).map(|level| level.entries).sum()
}

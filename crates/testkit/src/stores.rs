//! The key and the options of test stores.

use fastrand::Rng;
use sealstone::{Builder, DEFAULT_KEYSPACE, Db, RootKey};

use crate::model::{SEPARATE_EARLY, random_options};

/// The key of every test store.
pub fn key() -> RootKey {
    RootKey::from_bytes([7; 32])
}

/// Options under which a few hundred writes reach several levels. With no background threads, the
/// same calls always cause the same storage operations.
pub fn tiny() -> Builder {
    Db::builder()
        .write_buffer_size(1 << 10)
        .table_size(512)
        .block_size(64)
        .wal_buffer_size(200)
        .cache_size(64 << 10)
        .background_threads(0)
}

/// Of every four seeds, one begins in format 1. Two give the default keyspace random options, and
/// one of those surely has value files.
pub fn with_random_layout(builder: Builder, seed: u64) -> Builder {
    let options = random_options(&mut Rng::with_seed(seed), DEFAULT_KEYSPACE);
    match seed % 4 {
        0 => builder,
        1 => builder.new_store_format(1),
        2 => builder.default_keyspace(options.value_separation(SEPARATE_EARLY)),
        _ => builder.default_keyspace(options),
    }
}

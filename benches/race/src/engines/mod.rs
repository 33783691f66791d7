//! The engines, set up alike: a 64 MiB cache and write buffer, 10-bit Bloom filters, no
//! compression, and, unless a [`Setup`] says otherwise, each commit handed to the operating system
//! before it returns.

mod fjall;
pub mod rocksdb;
pub mod sealstone;

use std::fmt;
use std::path::Path;

use ::rocksdb::DBCompressionType;
use ::sealstone::{CompactionStyle, KeyspaceOptions, Sealing, Suite, ValueSeparation};
use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

const CACHE_BYTES: usize = 64 << 20;
const WRITE_BUFFER_BYTES: usize = 64 << 20;

pub trait Engine: Sync {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()>;
    /// Like `put`, and the commit also waits for `fdatasync`.
    fn put_synced(&self, key: &[u8], value: &[u8]) -> Result<()>;
    /// Lends the value, so that no engine has to copy it for the race's sake.
    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> Result<()>;
    fn scan(&self, from: &[u8], count: usize, found: &mut dyn FnMut(&[u8], &[u8])) -> Result<()>;
    fn delete(&self, key: &[u8]) -> Result<()>;
    /// Deletes every key below `end` with one range delete.
    fn delete_before(&self, end: &[u8]) -> Result<()>;
    /// Atomically adds 1 to a big-endian `i64`. Returns the sum, if the engine works it out.
    fn increment(&self, key: &[u8]) -> Result<Option<i64>>;
    /// Flushes, and merges everything into one level.
    fn compact(&self) -> Result<()>;
    /// The size of the tables, with any values that are kept apart from them.
    fn table_bytes(&self) -> Result<u64>;
}

/// What a workload needs beyond the common settings.
#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub durability: Durability,
    /// RocksDB then needs a merge operator.
    pub has_counters: bool,
    /// The peers then keep values in blob files. Sealstone does so without being told.
    pub has_large_values: bool,
}

/// How far a commit has got when it returns, under Sealstone's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Durability {
    Buffered,
    #[default]
    Os,
    Disk,
    /// The peers have nothing like it.
    Anchored,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// Default options
    Sealstone,
    /// With `Durability::Buffered`
    SealstoneBuffered,
    /// With the HMAC-SHA3-384 suite
    SealstoneSha3,
    /// With per-block sealing
    SealstoneBlocks,
    /// With tiered compaction
    SealstoneTiered,
    /// With `ValueSeparation::Off`
    SealstoneUnseparated,
    Rocksdb,
    Fjall,
}

impl Contender {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Rocksdb | Self::Fjall)
    }

    pub fn has_range_deletes(self) -> bool {
        self != Self::Fjall
    }

    pub fn open(self, folder: &Path, setup: Setup) -> Result<Box<dyn Engine>> {
        let builder = sealstone::builder(folder, setup.durability);
        let keyspace = KeyspaceOptions::new();
        let builder = match self {
            Self::Rocksdb => return rocksdb::open(folder, DBCompressionType::None, setup),
            Self::Fjall => return fjall::open(folder, setup),
            Self::Sealstone => builder,
            Self::SealstoneBuffered => builder.durability(::sealstone::Durability::Buffered),
            Self::SealstoneSha3 => builder.suite(Suite::Aes256GcmHmacSha3),
            Self::SealstoneBlocks => builder.default_keyspace(keyspace.sealing(Sealing::PerBlock)),
            Self::SealstoneTiered => {
                builder.default_keyspace(keyspace.compaction(CompactionStyle::Tiered))
            }
            Self::SealstoneUnseparated => {
                builder.default_keyspace(keyspace.value_separation(ValueSeparation::Off))
            }
        };
        sealstone::open(builder, folder)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sealstone => "Sealstone",
            Self::SealstoneBuffered => "Sealstone, Buffered",
            Self::SealstoneSha3 => "Sealstone, SHA-3",
            Self::SealstoneBlocks => "Sealstone, per block",
            Self::SealstoneTiered => "Sealstone, tiered",
            Self::SealstoneUnseparated => "Sealstone, unseparated",
            Self::Rocksdb => "RocksDB",
            Self::Fjall => "fjall",
        })
    }
}

/// The number in a counter, or `None` if `value` has another length.
pub fn decode_count(value: &[u8]) -> Option<i64> {
    value.try_into().ok().map(i64::from_be_bytes)
}

/// The total size of the files in `folder` that end in `extension`.
fn bytes_of(folder: &Path, extension: &str) -> Result<u64> {
    let mut bytes = 0;
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|found| found == extension) {
            bytes += entry.metadata()?.len();
        }
    }
    Ok(bytes)
}

//! The caches and counters that the tables of one store share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use sealstone_platform::Result;

use crate::cache::{BlockCache, CacheBudget};
use crate::options::Options;
use crate::storage::Files;

/// Roughly what an expanded AES-GCM key takes in the index cache.
pub(super) const CIPHER_BYTES: usize = 1024;

pub(crate) struct TableContext {
    pub files: Arc<Files>,
    pub block_cache: BlockCache,
    /// Limits the bytes of the roots and index partitions that are kept in trusted memory.
    pub index_cache: Arc<CacheBudget>,
    /// Limits the number of open tables and value files.
    pub open_files: Arc<CacheBudget>,
    /// See [`Stats::streamed_bytes`](crate::Stats::streamed_bytes).
    pub streamed_bytes: AtomicU64,
}

impl TableContext {
    pub fn new(files: Arc<Files>, options: &Options) -> Result<Arc<Self>> {
        let open_files =
            files.open_files.get_or_init(|| CacheBudget::new(options.max_open_files)).clone();
        Ok(Arc::new(Self {
            files,
            block_cache: BlockCache::new(options.block_cache_bytes(), &*options.host_memory.0)?,
            index_cache: CacheBudget::new(options.index_cache_bytes()),
            open_files,
            streamed_bytes: AtomicU64::new(0),
        }))
    }

    pub fn count_streamed(&self, bytes: u64) {
        self.streamed_bytes.fetch_add(bytes, Relaxed);
    }
}

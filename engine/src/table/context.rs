use std::sync::Arc;

use sealstone_platform::{HostMemory, Result};

use crate::cache::{BlockCache, Budget};
use crate::options::Options;
use crate::storage::Files;

/// What the tables of one store share.
pub(crate) struct TableContext {
    pub files: Arc<Files>,
    pub block_cache: BlockCache,
    pub index_cache: Arc<Budget>,
    pub open_files: Arc<Budget>,
}

impl TableContext {
    pub fn new(files: Arc<Files>, options: &Options, memory: &dyn HostMemory) -> Result<Arc<Self>> {
        let index_bytes = options.index_cache_bytes();
        Ok(Arc::new(Self {
            files,
            block_cache: BlockCache::new(options.cache_bytes - index_bytes, memory)?,
            index_cache: Budget::new(index_bytes),
            open_files: Budget::new(options.max_open_files),
        }))
    }
}

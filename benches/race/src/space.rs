//! What an open store takes on disk, measured from outside and alike for every engine.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Those of Sealstone's, RocksDB's and fjall's write-ahead logs.
const LOG_EXTENSIONS: [&str; 3] = ["wal", "log", "jnl"];
/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Space {
    /// Every file in the store's folder.
    pub total_bytes: u64,
    /// The part of that which is write-ahead logs.
    pub log_bytes: u64,
}

impl Space {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let mut space = Self::default();
        space.add(folder)?;
        Ok(space)
    }

    pub fn bytes_without_logs(self) -> u64 {
        self.total_bytes - self.log_bytes
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let metadata = match path.metadata() {
            // A compaction has deleted it since the listing.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            metadata => metadata?,
        };
        if metadata.is_dir() {
            return path.read_dir()?.try_for_each(|entry| self.add(&entry?.path()));
        }

        // Room kept for later writes does not count. fjall's is a hole within the file's length,
        // and RocksDB's is blocks beyond it.
        let bytes = metadata.len().min(metadata.blocks() * BLOCK_BYTES);
        self.total_bytes += bytes;
        if path.extension().is_some_and(|found| LOG_EXTENSIONS.iter().any(|log| found == *log)) {
            self.log_bytes += bytes;
        }
        Ok(())
    }
}

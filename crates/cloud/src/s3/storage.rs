//! [`S3Storage`]: sends each file to the bucket as a table or a log, or to the local storage of WALs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, io};

use sealstone_platform::{FileInfo, LockMode, LogFile, ReadFile, Storage, StorageLock, TableFile};

use super::log::{LogReader, LogWriter, is_manifest};
use super::retry::S3Requests;
use super::runtime::block_on;
use super::segments::{SegmentCache, parse_offset};
use super::shared::Shared;
use super::table::{TableReader, TableWriter};
use crate::sync::locked;

/// A [`Storage`] under one prefix of an S3 bucket. The server must honour `If-None-Match: *`. Clones share
/// their connections and their cache.
///
/// ```no_run
/// # use sealstone_cloud::S3Storage;
/// let storage = S3Storage::at("s3://ledgers/main").with_env().cache("cache", 10 << 30).open()?;
/// # Ok::<(), sealstone_platform::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias("MinIO", "object storage"))]
pub struct S3Storage {
    shared: Arc<Shared>,
    local_wal: Option<Arc<dyn Storage>>,
    /// Alive for as long as a clone holds the exclusive lock.
    exclusive_lock: Arc<Mutex<Weak<()>>>,
}

impl S3Storage {
    pub(super) fn new(shared: Shared, local_wal: Option<Arc<dyn Storage>>) -> Self {
        Self { shared: Arc::new(shared), local_wal, exclusive_lock: Arc::default() }
    }

    /// What it has asked of the server so far.
    pub fn requests(&self) -> S3Requests {
        self.shared.bucket.requests()
    }

    /// The local storage, if the file `name` belongs there.
    fn local_storage_for(&self, name: &str) -> Option<&dyn Storage> {
        self.local_wal.as_deref().filter(|_| is_wal(name))
    }
}

fn is_table(name: &str) -> bool {
    name.ends_with(".table") || name.ends_with(".values")
}

fn is_wal(name: &str) -> bool {
    name.ends_with(".wal")
}

impl Storage for S3Storage {
    fn location(&self) -> String {
        self.shared.bucket.url.clone()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.forget(name);
        match self.local_storage_for(name) {
            Some(local) => local.create_table(name),
            None if is_table(name) => Ok(Box::new(TableWriter::new(&self.shared, name))),
            None => Ok(Box::new(LogWriter::new(&self.shared, name))),
        }
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        self.forget(name);
        match self.local_storage_for(name) {
            Some(local) => local.create_log(name),
            None => Ok(Box::new(LogWriter::new(&self.shared, name))),
        }
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        if let Some(local) = self.local_storage_for(name) {
            match local.open(name) {
                // The last writer may have kept its WALs in the bucket.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                outcome => return outcome,
            }
        }
        if is_table(name) {
            return Ok(Box::new(TableReader::new(&self.shared, name)));
        }
        Ok(Box::new(LogReader::open(&self.shared, name)?))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let mut sizes = BTreeMap::<String, u64>::new();
        for object in block_on(self.shared.bucket.clone().list(String::new()))? {
            let (file, offset) = match object.name.split_once('/') {
                Some((log, segment)) => (log, parse_offset(segment).unwrap_or(0)),
                None => (&*object.name, 0),
            };
            // A web console creates a folder as an object that has the prefix itself for its name.
            if !file.is_empty() {
                let size = sizes.entry(file.into()).or_default();
                *size = offset.saturating_add(object.size).max(*size);
            }
        }

        if let Some(local) = &self.local_wal {
            for file in local.list()? {
                if is_wal(&file.name) {
                    sizes.insert(file.name, file.size);
                }
            }
        }
        Ok(sizes.into_iter().map(|(name, size)| FileInfo::new(name, size)).collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.forget(name);
        if let Some(local) = self.local_storage_for(name) {
            match local.delete(name) {
                // The last writer may have kept its WALs in the bucket.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                outcome => return outcome,
            }
        }

        let bucket = &self.shared.bucket;
        let objects = if is_table(name) {
            vec![name.to_owned()]
        } else {
            let segments = block_on(bucket.clone().list(name.into()))?;
            segments.iter().map(|segment| format!("{name}/{}", segment.name)).collect()
        };
        block_on(bucket.clone().delete(objects))
    }

    fn lock(&self, mode: LockMode) -> io::Result<StorageLock> {
        let local_lock = self.local_wal.as_ref().map(|local| local.lock(mode)).transpose()?;

        // Clones share one writer's number and cannot fence each other, so only one of them may write.
        let guard = Arc::new(());
        if mode == LockMode::Exclusive {
            let mut exclusive_lock = locked(&self.exclusive_lock);
            if exclusive_lock.strong_count() > 0 {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            *exclusive_lock = Arc::downgrade(&guard);
        }
        Ok(Box::new((local_lock, guard)))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn fence(&self, above: u64) -> io::Result<u64> {
        self.shared.fence.take_over(above)
    }

    fn forget(&self, name: &str) {
        if let Some(cache) = &self.shared.cache {
            cache.forget(name);
        }
        locked(&self.shared.read_ahead).forget(name);
        if is_manifest(name) {
            *locked(&self.shared.manifest_segments) = SegmentCache::default();
        }
    }
}

impl fmt::Debug for S3Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("S3Storage").field(&self.shared.bucket.url).finish()
    }
}

//! Where a store is: in a directory, a volume or a bucket.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use sealstone::{Builder, Db, DirectoryStorage, KeyProvider, S3Storage, Storage};

use crate::arguments::size;
use crate::failure::{Code, Failure};

#[derive(Args)]
#[command(
    next_help_heading = "Where the store is (DIR can be s3://BUCKET/PREFIX, with the usual AWS_* variables)"
)]
pub struct Places {
    /// The store is a volume: DIR names one file or raw device
    #[arg(long = "volume", global = true)]
    pub is_volume: bool,
    /// Keep the WAL of a store in S3 in this directory, and not in the bucket
    #[arg(long, global = true, value_name = "DIR", env = "SEALSTONE_WAL_DIR")]
    wal_dir: Option<PathBuf>,
    /// Cache the tables of a store in S3 in this directory
    #[arg(long, global = true, value_name = "DIR", env = "SEALSTONE_OBJECT_CACHE")]
    object_cache: Option<PathBuf>,
    /// How much of them
    #[arg(long, global = true, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    object_cache_size: u64,
    /// Only read, beside a writer that has the store open
    #[arg(long = "replica", global = true, conflicts_with = "is_volume")]
    pub is_replica: bool,
    /// How long a writer keeps dropped files for replicas, and how far behind a replica still serves
    #[arg(long, global = true, value_name = "TIME", env = "SEALSTONE_REPLICA_LAG", value_parser = humantime::parse_duration)]
    pub replica_lag: Option<Duration>,
}

/// The URL, if `path` is one.
pub fn bucket(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| {
        text.trim_start().get(..3).is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3:"))
    })
}

impl Places {
    pub fn open(&self, builder: Builder, dir: &Path, key: &dyn KeyProvider) -> Result<Db, Failure> {
        Ok(self.try_open(builder, dir, key)??)
    }

    /// The inner error is the store's.
    pub fn try_open(
        &self,
        builder: Builder,
        dir: &Path,
        key: &dyn KeyProvider,
    ) -> Result<sealstone::Result<Db>, Failure> {
        if self.is_replica {
            return Err(Failure::new(
                Code::BadInput,
                "a replica only reads; leave --replica out for this command",
            ));
        }
        Ok(if bucket(dir).is_some() {
            builder.open_storage(self.storage(dir, false)?, key)
        } else {
            builder.open(dir, key)
        })
    }

    /// That of the store which the options are about.
    pub fn storage(&self, dir: &Path, creates: bool) -> Result<Arc<dyn Storage>, Failure> {
        let Some(url) = bucket(dir) else { return self.other_storage(dir, creates) };
        let mut storage = self
            .object_cache
            .iter()
            .fold(S3Storage::at(url).with_env(), |s3, dir| s3.cache(dir, self.object_cache_size));
        if let Some(wal_dir) = &self.wal_dir {
            storage = storage.local_wal(directory(wal_dir, true)?);
        }
        self.refuse_volume().and_then(|()| Ok(Arc::new(storage.open()?) as _))
    }

    /// That of a copy.
    pub fn other_storage(&self, dir: &Path, creates: bool) -> Result<Arc<dyn Storage>, Failure> {
        Ok(match bucket(dir) {
            Some(url) => Arc::new(S3Storage::at(url).with_env().open()?),
            None => Arc::new(self.refuse_volume().and_then(|()| directory(dir, creates))?),
        })
    }

    /// Those of the store and of a copy, if either is in a bucket. The store is made if it
    /// `is_new`, and otherwise the copy.
    pub fn storages_if_remote(
        &self,
        dir: &Path,
        copy: &Path,
        is_new: bool,
    ) -> Result<Option<[Arc<dyn Storage>; 2]>, Failure> {
        let both = |_| Ok([self.storage(dir, is_new)?, self.other_storage(copy, !is_new)?]);
        bucket(dir).or(bucket(copy)).map(both).transpose()
    }

    fn refuse_volume(&self) -> Result<(), Failure> {
        if self.is_volume {
            Err(Failure::new(Code::BadInput, "--volume does not go with s3:// here; leave it out"))
        } else {
            Ok(())
        }
    }
}

fn directory(path: &Path, creates: bool) -> Result<DirectoryStorage, Failure> {
    Ok(if creates { DirectoryStorage::create(path) } else { DirectoryStorage::open(path) }?)
}

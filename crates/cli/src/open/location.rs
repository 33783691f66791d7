//! Where a store is: in a directory, a volume or a bucket, or with an enclave's host.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use sealstone::tee::nitro::HostLink;
use sealstone::{Builder, Db, DirectoryStorage, ErrorKind, KeyProvider, S3Storage, Storage};

use super::services::host_link;
use crate::failure::Failure;
use crate::input::parse_size;

/// With `--host-link`, this stands for the host's directory, and for the address at which it listens.
pub const ON_HOST: &str = "host:";

const BESIDE_A_SERVER: &str = "A server need not stop: read beside it with --replica, and send it backup, \
                               compact and the like with --server URL in place of DIR.";

#[derive(Args, Clone)]
#[command(
    next_help_heading = "Where the store is (DIR can be s3://BUCKET/PREFIX, with the usual AWS_* variables)"
)]
pub struct Location {
    /// The store is a volume: DIR names one file or raw device
    #[arg(long = "volume", global = true)]
    pub is_volume: bool,
    /// In a Nitro enclave, reach files and services through `sealstone host`: vsock:PORT or unix:PATH.
    /// DIR is then written host:
    #[arg(long, global = true, value_name = "ADDRESS", env = "SEALSTONE_HOST_LINK", value_parser = HostLink::at, conflicts_with = "is_volume")]
    pub(super) host_link: Option<HostLink>,
    /// Keep the WAL of a store in S3 in this directory, and not in the bucket
    #[arg(long, global = true, value_name = "DIR", env = "SEALSTONE_WAL_DIR")]
    wal_dir: Option<PathBuf>,
    /// Cache the tables and value files of a store in S3 in this directory
    #[arg(long, global = true, value_name = "DIR", env = "SEALSTONE_OBJECT_CACHE")]
    object_cache: Option<PathBuf>,
    /// How much of them
    #[arg(long, global = true, value_name = "SIZE", default_value = "10GiB", value_parser = parse_size)]
    object_cache_size: u64,
    /// Only read, beside a writer that has the store open
    #[arg(long = "replica", global = true, conflicts_with = "is_volume")]
    pub is_replica: bool,
    /// How long a writer keeps dropped files for replicas, and how far behind a replica still serves
    #[arg(long, global = true, value_name = "TIME", env = "SEALSTONE_REPLICA_LAG", value_parser = humantime::parse_duration)]
    pub replica_lag: Option<Duration>,
}

/// What to do about a directory that does not exist.
#[derive(Clone, Copy)]
pub enum IfMissing {
    Create,
    Fail,
}

/// Whether `path` is reached through [`Location::storage`], and not as a file or a directory.
pub fn is_remote(path: &Path) -> bool {
    host_link().is_some() || bucket_url(path).is_some()
}

/// Whether `path` is written as that of a file, and not as a bucket or an enclave's host.
pub fn is_local_path(path: &Path) -> bool {
    path != Path::new(ON_HOST) && bucket_url(path).is_none()
}

/// Returns `path` as text if it is an `s3:` URL.
fn bucket_url(path: &Path) -> Option<&str> {
    let text = path.to_str()?;
    let scheme = text.trim_start().get(..3)?;
    scheme.eq_ignore_ascii_case("s3:").then_some(text)
}

impl Location {
    /// For a second reader in this process, which must leave the cache to the first.
    pub fn without_object_cache(&self) -> Self {
        Self { object_cache: None, ..self.clone() }
    }

    pub fn has_local_wal(&self) -> bool {
        self.wal_dir.is_some()
    }

    pub fn open(&self, builder: Builder, dir: &Path, key: &dyn KeyProvider) -> Result<Db, Failure> {
        match self.try_open(builder, dir, key)? {
            Err(error) if error.kind() == ErrorKind::Locked && !self.is_volume => {
                Err(Failure::from(error)
                    .map_message(|locked| format!("{locked}\n{BESIDE_A_SERVER}")))
            }
            outcome => Ok(outcome?),
        }
    }

    /// The outer error is about the options or the storage. The inner one is the store's own, for a
    /// caller that needs its kind.
    pub fn try_open(
        &self,
        builder: Builder,
        dir: &Path,
        key: &dyn KeyProvider,
    ) -> Result<sealstone::Result<Db>, Failure> {
        if self.is_replica {
            return Err(Failure::bad_input(
                "a replica only reads; leave --replica out for this command",
            ));
        }
        if is_remote(dir) {
            return Ok(builder.open_storage(self.storage(dir, IfMissing::Fail)?, key));
        }
        Ok(builder.open(dir, key))
    }

    /// The storage of the store itself. In a bucket, it has the cache and the local WAL of the options.
    pub fn storage(&self, dir: &Path, if_missing: IfMissing) -> Result<Arc<dyn Storage>, Failure> {
        if let Some(link) = host_link() {
            // Any other directory would be in the enclave's memory, and be lost with it.
            if dir != Path::new(ON_HOST) {
                return Err(Failure::bad_input(format!(
                    "with --host-link the store is in the host's directory; write {ON_HOST} for DIR"
                )));
            }
            return Ok(Arc::new(link.clone()));
        }
        let Some(url) = bucket_url(dir) else { return self.storage_of_copy(dir, if_missing) };

        let mut bucket = S3Storage::at(url).with_env();
        if let Some(cache_dir) = &self.object_cache {
            bucket = bucket.cache(cache_dir, self.object_cache_size);
        }
        if let Some(wal_dir) = &self.wal_dir {
            bucket = bucket.local_wal(DirectoryStorage::create(wal_dir)?);
        }
        self.refuse_volume()?;
        Ok(Arc::new(bucket.open()?))
    }

    /// The storage of a backup or a salvaged copy, which has no cache and no local WAL.
    pub fn storage_of_copy(
        &self,
        dir: &Path,
        if_missing: IfMissing,
    ) -> Result<Arc<dyn Storage>, Failure> {
        if host_link().is_some() {
            return Err(Failure::bad_input(
                "an enclave's host serves one directory, so there is no place for a copy; run this \
                 on a machine that you trust, with the recovery key",
            ));
        }
        if let Some(url) = bucket_url(dir) {
            return Ok(Arc::new(S3Storage::at(url).with_env().open()?));
        }

        self.refuse_volume()?;
        let directory = match if_missing {
            IfMissing::Create => DirectoryStorage::create(dir)?,
            IfMissing::Fail => DirectoryStorage::open(dir)?,
        };
        Ok(Arc::new(directory))
    }

    fn refuse_volume(&self) -> Result<(), Failure> {
        if self.is_volume {
            return Err(Failure::bad_input("--volume does not go with s3:// here; leave it out"));
        }
        Ok(())
    }
}

//! A directory in which a later writer fences an earlier one, as in a bucket.
//!
//! A frozen writer would keep an exclusive lock for ever. So these writers take the shared lock. It still keeps
//! out every ordinary writer, and an ordinary writer keeps them out. Among themselves, the anchor decides.
//!
//! Each writer also creates a file with a number above all earlier ones, and deletes theirs. A writer whose file
//! has gone fails its appends, even if it cannot reach the anchor.
//!
//! A writer lists those files *before* it confirms its claim on the anchor. Any later claimant thus lists them
//! later, and gets the higher number, however long the first one stalls.

use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use sealstone::platform::{FileInfo, LockMode, LogFile, ReadFile, StorageLock, TableFile};
use sealstone::{Error, ErrorKind, Storage};

use super::claim::Claim;

/// A directory's lock works across NFS only if this file exists, and a shared lock does not create it.
const LOCK_FILE: &str = ".sealstone.lock";
/// Every release ignores a name that begins with a dot.
const WRITER_PREFIX: &str = ".sealstone.writer-";
/// Each further attempt needs another takeover that has lost the anchor, but has just taken the same number.
const NUMBER_ATTEMPTS: usize = 16;

#[derive(Clone)]
pub(super) struct SharedDisk {
    files: Arc<dyn Storage>,
    claim: Arc<Claim>,
    /// This writer's number, or 0 if it has taken none.
    own_number: Arc<AtomicU64>,
}

struct FencedLog {
    log: Box<dyn LogFile>,
    disk: SharedDisk,
}

impl SharedDisk {
    pub fn new(files: Arc<dyn Storage>, claim: Arc<Claim>) -> Self {
        Self { files, claim, own_number: Arc::default() }
    }

    fn create_writer_file(&self, above: u64) -> io::Result<u64> {
        for _ in 0..NUMBER_ATTEMPTS {
            let number = self.list_writers()?.into_iter().fold(above, u64::max).saturating_add(1);
            self.claim.confirm().map_err(io::Error::other)?;
            match self.files.create_table(&writer_file(number)) {
                Err(cause) if cause.kind() == AlreadyExists => {}
                created => return created?.finish().map(|()| number),
            }
        }
        Err(self.fenced())
    }

    fn list_writers(&self) -> io::Result<Vec<u64>> {
        let number = |file: &FileInfo| file.name.strip_prefix(WRITER_PREFIX)?.parse().ok();
        Ok(self.files.list()?.iter().filter_map(number).collect())
    }

    fn check_not_fenced(&self) -> io::Result<()> {
        let own_number = self.own_number.load(SeqCst);
        if own_number == 0 {
            return Ok(());
        }
        match self.files.open(&writer_file(own_number)) {
            Err(cause) if cause.kind() == NotFound => Err(self.fenced()),
            outcome => outcome.map(drop),
        }
    }

    fn fenced(&self) -> io::Error {
        let message =
            format!("another writer has taken {} over, so this handle is fenced", self.location());
        io::Error::other(Error::new(ErrorKind::Fenced, message))
    }
}

fn writer_file(number: u64) -> String {
    format!("{WRITER_PREFIX}{number}")
}

impl Storage for SharedDisk {
    fn location(&self) -> String {
        self.files.location()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.files.create_table(name)
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        Ok(Box::new(FencedLog { log: self.files.create_log(name)?, disk: self.clone() }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        let outcome = self.files.open(name);
        // A later writer deletes files, which must not be reported as tampering.
        if outcome.as_ref().is_err_and(|cause| cause.kind() == NotFound) {
            self.check_not_fenced()?;
        }
        outcome
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let mut files = self.files.list()?;
        files.retain(|file| !file.name.starts_with(WRITER_PREFIX) && file.name != LOCK_FILE);
        Ok(files)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.files.delete(name)
    }

    fn lock(&self, _: LockMode) -> io::Result<StorageLock> {
        match self.files.create_log(LOCK_FILE) {
            Err(cause) if cause.kind() != AlreadyExists => Err(cause),
            _ => self.files.lock(LockMode::Shared),
        }
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn fence(&self, above: u64) -> io::Result<u64> {
        let number = self.create_writer_file(above)?;
        self.own_number.store(number, SeqCst);

        for writer in self.list_writers()? {
            if writer > number {
                return Err(self.fenced());
            }
            if writer < number
                && let Err(cause) = self.files.delete(&writer_file(writer))
                && cause.kind() != NotFound
            {
                return Err(cause);
            }
        }
        Ok(number)
    }

    fn forget(&self, name: &str) {
        self.files.forget(name);
    }
}

impl LogFile for FencedLog {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        // The check before keeps a fenced writer from changing the files. The one after catches a takeover that
        // may have missed these bytes.
        self.disk.check_not_fenced()?;
        self.log.append(bytes)?;
        self.disk.check_not_fenced()
    }

    fn sync(&self) -> io::Result<()> {
        self.log.sync()
    }
}

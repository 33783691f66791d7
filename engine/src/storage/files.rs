//! A [`Storage`] as the engine uses it: with typed names, errors that say which file failed, and
//! deletions that can be deferred.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use sealstone_platform::{
    DataKeyId, Error, ErrorKind, LockMode, LogFile, Result, Storage, StorageLock, TableFile,
    lacks_descriptors,
};

use super::input_file::InputFile;
use super::label::{FileLabel, Findings};
use super::listing::Listing;
use super::missing_file::MissingFileExplainer;
use super::name::{FileId, FileName};
use crate::cache;
use crate::health::Health;
use crate::options::MemoryBudget;
use crate::sync::Lock;

/// The files of one store. Its two locks are leaves.
pub(crate) struct Files {
    storage: Box<dyn Storage>,
    location: Arc<str>,
    pub budget: MemoryBudget,
    findings: Findings,
    /// Whether the storage takes hints of reads.
    pub prefetches: bool,
    /// Once the store is closed, the files may belong to another opener and are not touched again.
    pub health: Health,
    /// The obsolete files that wait for the anchor or for replicas before they are deleted. While
    /// this is `None`, an obsolete file is deleted at once.
    deferred_deletions: Lock<Option<Vec<DeferredDeletion>>>,
    /// The external keys of files that were deleted before any manifest recorded them. The data key
    /// source still has these.
    unrecorded_keys: Lock<Vec<DataKeyId>>,
    explainer: OnceLock<Arc<dyn MissingFileExplainer>>,
    /// The cache of open tables. It is emptied when the process runs out of file descriptors.
    pub open_files: OnceLock<Arc<cache::CacheBudget>>,
}

struct DeferredDeletion {
    name: FileName,
    obsolete_since: Instant,
}

impl Files {
    /// Files that are read with no limit on trusted memory.
    pub fn new(storage: Box<dyn Storage>) -> Arc<Self> {
        Self::with_budget(storage, MemoryBudget::default())
    }

    pub fn with_budget(storage: Box<dyn Storage>, budget: MemoryBudget) -> Arc<Self> {
        Self::build(storage, budget, Findings::LoggedAndReturned)
    }

    /// The target of a copy. Its faults are not logged, since one may merely repeat the original's.
    pub fn of_copy(storage: Box<dyn Storage>, budget: MemoryBudget) -> Arc<Self> {
        Self::build(storage, budget, Findings::OnlyReturned)
    }

    fn build(storage: Box<dyn Storage>, budget: MemoryBudget, findings: Findings) -> Arc<Self> {
        let location: Arc<str> = storage.location().into();
        Arc::new(Self {
            prefetches: storage.prefetches(),
            storage,
            health: Health::new(location.clone()),
            location,
            budget,
            findings,
            deferred_deletions: Lock::default(),
            unrecorded_keys: Lock::default(),
            explainer: OnceLock::new(),
            open_files: OnceLock::new(),
        })
    }

    /// Installs the explainer for the files that are opened from here on. Only the first one
    /// counts.
    pub fn set_missing_file_explainer(&self, explainer: impl MissingFileExplainer + 'static) {
        self.explainer.get_or_init(|| Arc::new(explainer));
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    pub fn label(&self, name: FileName) -> FileLabel {
        FileLabel {
            location: self.location.clone(),
            name,
            max_unit_bytes: self.budget.unit_bytes(),
            findings: self.findings,
        }
    }

    /// Takes the storage's lock, or fails at once with `Locked`.
    pub fn lock(&self, mode: LockMode) -> Result<StorageLock> {
        self.storage.lock(mode).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => Error::new(
                ErrorKind::Locked,
                format!("the store in {} is open elsewhere; close it there first", self.location),
            ),
            _ => Error::io(format_args!("lock {}", self.location), &cause),
        })
    }

    /// Whether other machines reach the same files, so that no lock keeps their writers out.
    pub fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    /// Makes a shared storage refuse the appends of all earlier writers. It then returns a
    /// generation for this writer, which is higher than `above` and than that of any earlier
    /// writer.
    pub fn fence(&self, above: u64) -> Result<u64> {
        let generation = self
            .storage
            .fence(above)
            .map_err(|cause| Error::io(format_args!("take {} over", self.location), &cause))?;
        if generation >= FileId::LIMIT / 2 {
            let message = format!(
                "{} names a writer with too high a number; delete .writers there",
                self.location
            );
            return Err(Error::new(ErrorKind::Tampered, message));
        }
        Ok(generation)
    }

    /// Drops what the storage has cached of a file, so that the next read fetches it again.
    pub fn drop_cached(&self, name: FileName) {
        self.storage.forget(&name.to_string());
    }

    pub fn list(&self) -> Result<Listing> {
        let entries = self
            .with_descriptor(|| self.storage.list())
            .map_err(|cause| Error::io(format_args!("list {}", self.location), &cause))?;
        Ok(Listing::new(entries))
    }

    pub fn create_table(&self, name: FileName) -> Result<Box<dyn TableFile>> {
        self.health.check_open()?;
        self.with_descriptor(|| self.storage.create_table(&name.to_string()))
            .map_err(|cause| self.label(name).create_failure(&cause))
    }

    pub fn create_log(&self, name: FileName) -> Result<Box<dyn LogFile>> {
        self.with_descriptor(|| self.storage.create_log(&name.to_string()))
            .map_err(|cause| self.label(name).create_failure(&cause))
    }

    /// Opens a file that the store needs, so its absence is tampering, unless the explainer knows
    /// better.
    pub fn open(&self, name: FileName) -> Result<InputFile> {
        let label = self.label(name);
        let opened = self.with_descriptor(|| self.storage.open(&name.to_string()));
        self.health.check_open()?;

        // The explainer opens the logs itself. Asking it about one could recurse without end.
        let explainer = if name.kind.is_log() { None } else { self.explainer.get().cloned() };
        match opened {
            Ok(file) => Ok(InputFile { file, label, explainer }),
            Err(cause) => Err(label.read_failure(&cause, explainer.as_deref())),
        }
    }

    /// Reads the start of a file that the store does not need, so a short or missing one is no finding.
    pub fn probe(&self, name: FileName, start: &mut [u8]) -> io::Result<()> {
        self.with_descriptor(|| self.storage.open(&name.to_string()))?.read_exact_at(start, 0)
    }

    /// The error for a log that another process has rightly deleted, if `name` is one.
    pub fn explain_missing_log(&self, name: FileName) -> Option<Error> {
        let explainer = self.explainer.get().filter(|_| !self.exists(name))?;
        explainer.explain_missing_file(name)
    }

    /// This is also false for a file that is there but cannot be opened.
    pub fn exists(&self, name: FileName) -> bool {
        self.storage.open(&name.to_string()).is_ok()
    }

    pub fn try_delete(&self, name: FileName) -> Result<()> {
        self.health.check_open()?;
        self.storage
            .delete(&name.to_string())
            .map_err(|cause| self.label(name).io("delete", &cause))
    }

    /// Returns whether the file was deleted. If it was not, the next open deletes it as an orphan.
    pub fn delete(&self, name: FileName) -> bool {
        self.try_delete(name).is_ok()
    }

    /// Deletes a file that no manifest has ever recorded, and notes its key for retirement.
    pub(super) fn delete_unrecorded(&self, name: FileName, external_key: Option<DataKeyId>) {
        self.delete(name);
        if let Some(id) = external_key {
            self.unrecorded_keys.lock().push(id);
        }
    }

    /// Takes the keys that [`Self::delete_unrecorded`] has noted, for the caller to retire.
    pub fn take_unrecorded_keys(&self) -> Vec<DataKeyId> {
        std::mem::take(&mut self.unrecorded_keys.lock())
    }

    /// Deletes a file that no manifest needs any more, or queues it if deletions are deferred.
    pub fn delete_obsolete(&self, name: FileName) {
        if let Some(queue) = self.deferred_deletions.lock().as_mut() {
            queue.push(DeferredDeletion { name, obsolete_since: Instant::now() });
            return;
        }
        self.delete(name);
    }

    /// Defers all later deletions of obsolete files, until [`Self::take_due_deletions`] hands them out.
    pub fn defer_deletions(&self) {
        self.deferred_deletions.lock().get_or_insert_default();
    }

    /// Takes the files for the caller to delete. `is_due` is told when each was queued.
    pub fn take_due_deletions(&self, is_due: impl Fn(Instant) -> bool) -> Vec<FileName> {
        let mut deferred = self.deferred_deletions.lock();
        let Some(queue) = deferred.as_mut() else { return Vec::new() };
        let due = queue.extract_if(.., |deletion| is_due(deletion.obsolete_since));
        due.map(|deletion| deletion.name).collect()
    }

    /// Makes a call that needs a file descriptor. If the process has run out of them, it closes the
    /// cached tables and calls once more.
    fn with_descriptor<T>(&self, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
        let outcome = call();
        if let Err(cause) = &outcome
            && lacks_descriptors(cause)
            && let Some(open_files) = self.open_files.get()
        {
            open_files.clear();
            return call();
        }
        outcome
    }
}

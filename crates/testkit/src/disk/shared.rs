//! The handle through which a test controls the disk.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::file::SECTOR_BYTES;
use super::state::{Call, FakeReads, Fault, Image, PlannedFault, State};

/// The storage. Clones share the same files. It has no lock, so several writers can open it at once.
#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

impl Disk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State::new(seed))))
    }

    /// A disk that durably holds `image`.
    pub fn holding(image: &Image) -> Self {
        let disk = Self::new(0);
        disk.overwrite(image);
        disk
    }

    /// Makes `fault` fire after `skipped` more operations of the kind that it applies to.
    pub fn plan(&self, fault: Fault, skipped: u64) {
        let mut state = self.state();
        state.planned = Some(PlannedFault { fault, calls_left: skipped });
        state.fired = None;
    }

    /// From now on, an append stores only what fits in `bytes` beside the other files.
    pub fn set_capacity(&self, bytes: usize) {
        self.state().capacity_bytes = bytes;
    }

    /// The size of all files.
    pub fn used_bytes(&self) -> usize {
        self.state().used_bytes()
    }

    /// Fails every read of the sector that holds `offset`.
    pub fn add_bad_sector(&self, name: &str, offset: usize) {
        self.state().bad_sectors.push((name.into(), offset / SECTOR_BYTES));
    }

    /// Sets whether to fail every deletion, as write-once storage does.
    pub fn refuse_deletions(&self, refuses: bool) {
        self.state().refuses_deletions = refuses;
    }

    /// A point between storage operations at which the process can halt. Fails once it has.
    pub fn crash_point(&self) -> io::Result<()> {
        self.state().begin_call(Call::Service)?.map_or(Ok(()), Err)
    }

    /// Whether the planned fault has fired.
    pub fn fault_has_fired(&self) -> bool {
        self.state().fired.is_some()
    }

    /// Fails every operation from now on, as if the process were gone.
    pub fn halt(&self) {
        self.state().fired = Some(Fault::Halt);
    }

    /// Clears any fault, planned or fired. Everything that was written is still in the page cache.
    pub fn clear_faults(&self) {
        let mut state = self.state();
        state.planned = None;
        state.fired = None;
    }

    /// Keeps what was synced, and an arbitrary part of all other pages, creations and deletions.
    pub fn cut_power(&self) {
        let State { rng, files, names, unlinked, .. } = &mut *self.state();
        // Real power cuts often lose all or nothing, which a coin toss for each page would hardly ever do.
        let survival = [0.0, 0.5, 0.5, 0.9, 1.0][rng.usize(..5)];
        for (name, index) in unlinked.drain(..).rev() {
            if rng.f64() >= survival {
                names.entry(name).or_insert(index);
            }
        }
        names.retain(|_, index| files[*index].name_is_durable || rng.f64() < survival);
        for index in names.values() {
            files[*index].cut_power(rng, survival);
        }
    }

    /// What reading every file would give.
    pub fn image(&self) -> Image {
        let state = self.state();
        state
            .names
            .iter()
            .map(|(name, index)| (name.clone(), state.files[*index].bytes.clone()))
            .collect()
    }

    /// Changes the files to `image` in place, so that open handles see it too.
    pub fn overwrite(&self, image: &Image) {
        let mut state = self.state();
        state.names.retain(|name, _| image.contains_key(name));
        for (name, bytes) in image {
            state.file_or_create(name).overwrite(bytes);
        }
    }

    /// Answers each read, open and listing from `image` instead, with probability `share`.
    pub fn fake_reads(&self, image: Image, share: f64) {
        self.state().fake_reads = Some(FakeReads { image, probability: share });
    }

    /// Calls `watcher` with the file's name before each append, on the thread that makes it.
    pub fn watch(&self, watcher: impl Fn(&str) + Send + Sync + 'static) {
        self.state().watcher = Some(Arc::new(watcher));
    }

    /// Calls `watcher` with the number of bytes before each read, on the thread that makes it.
    pub fn watch_reads(&self, watcher: impl Fn(usize) + Send + Sync + 'static) {
        self.state().read_watcher = Some(Arc::new(watcher));
    }

    /// Where each sealed unit of a file begins. It is known only while nonces are audited.
    pub fn unit_offsets(&self, name: &str) -> Vec<usize> {
        let state = self.state();
        state.files[state.names[name]].unit_offsets.clone()
    }

    /// How many creations, writes, syncs and deletions have been asked for.
    pub fn changes(&self) -> u64 {
        self.state().changes
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

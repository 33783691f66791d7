//! Follows a writer's WALs into memtables of the replica's own.

use std::collections::BTreeMap;

use sealstone_platform::Result;
use sealstone_trust::freshness::Heartbeat;

use crate::log::LogPosition;
use crate::manifest::{LoadedManifest, ManifestState};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::recovery::{Replay, ReplayMemoryLimit};
use crate::storage::{FileId, Files, Listing};
use crate::types::sequence::Sequence;
use crate::wal::{self, Logged};

/// The commits that are only in the WALs, as far as they have been read.
pub(super) struct WalTail {
    base: Base,
    pub memtables: MemtableWriter,
    pub replay: Replay,
    pub last_sequence: Sequence,
    memory_limit: ReplayMemoryLimit,
    /// For each WAL, the offset and the link at which reading resumes.
    resume_points: BTreeMap<FileId, Option<LogPosition>>,
}

/// The state of the manifest that a tail continues.
#[derive(PartialEq)]
struct Base {
    /// It identifies the epoch by its secret, and not only by its number.
    epoch: Heartbeat,
    flushed: Sequence,
}

impl WalTail {
    pub fn new(manifest: &LoadedManifest, options: &Options) -> Self {
        let state = &manifest.state;
        Self {
            base: Base::of(manifest),
            memtables: MemtableWriter::for_store(options, state.keyspaces.keys().copied()),
            replay: Replay::default(),
            last_sequence: state.flushed,
            memory_limit: ReplayMemoryLimit::default(),
            resume_points: BTreeMap::new(),
        }
    }

    /// False once the writer has flushed or begun an epoch, or a secret has come that was missing.
    pub fn continues(&self, manifest: &LoadedManifest) -> bool {
        let keyspaces = &manifest.state.keyspaces;
        let is_unlocked = |id| keyspaces.get(id).is_some_and(|meta| meta.secret_key().is_some());
        self.base == Base::of(manifest) && !self.replay.unreadable.iter().any(is_unlocked)
    }

    /// Reads what has been appended to the WALs of `state` since the last call.
    pub fn catch_up(
        &mut self,
        files: &Files,
        state: &ManifestState,
        listing: &Listing,
    ) -> Result<()> {
        for id in state.keyspaces.keys() {
            self.memtables.add_keyspace(*id);
        }
        self.last_sequence = state.unflushed_commits.skip_after(self.last_sequence);
        // The manifest was read after the listing, and so may know of commits that the listing lacks.
        let is_listing_behind = self.last_sequence < state.last_recorded_commit();

        // The sizes are taken newest first. Once a WAL holds a record, the one before it is complete,
        // so no commit is skipped.
        let mut grown = Vec::new();
        for (id, key) in state.wals.iter().rev() {
            let resume_point = self.resume_points.get(id).copied().flatten();
            let listed_size = listing.sizes.get(&key.name()).copied();
            let is_read = resume_point.is_some_and(|end| Some(end.offset) == listed_size);
            if is_read && grown.is_empty() && !is_listing_behind {
                continue;
            }
            let file = files.open(key.name())?;
            let size = file.size()?;
            grown.push((id, key, file, size));
        }

        for (id, key, file, size) in grown.into_iter().rev() {
            let end = self.resume_points.entry(*id).or_default();
            let apply = |logged: Logged| {
                let sequence = logged.sequence;
                if let Some(mutation) = self.replay.admit(files, state, key.name(), logged)? {
                    self.memory_limit.apply(&mut self.memtables, files, sequence, mutation)?;
                }
                Ok(())
            };
            let skip = |last| state.unflushed_commits.skip_after(last);
            let stop = wal::follow(&file, size, key, end, &mut self.last_sequence, skip, apply)?;
            if let wal::Stop::Gap = stop {
                // A record that was written after the listing may follow a commit in the manifest
                // that was made after that was read. The next refresh finds both.
                let listed_size = listing.sizes.get(&key.name()).copied().unwrap_or(0);
                if end.is_some_and(|end| end.offset < listed_size) {
                    return Err(wal::gap_error(&file));
                }
                break;
            }
        }

        if !state.unflushed_commits.is_empty() {
            Replay::check_complete(files, state, self.last_sequence)?;
        }
        Ok(())
    }
}

impl Base {
    fn of(manifest: &LoadedManifest) -> Self {
        Self { epoch: heartbeat_at(manifest, Sequence::ZERO), flushed: manifest.state.flushed }
    }
}

/// The heartbeat of the manifest's current epoch at `sequence`.
pub(super) fn heartbeat_at(manifest: &LoadedManifest, sequence: Sequence) -> Heartbeat {
    let epoch = manifest.state.lineage.current().expect("a store has an epoch");
    Heartbeat::issue(manifest.key.store, epoch, sequence)
}

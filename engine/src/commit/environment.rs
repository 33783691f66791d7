//! What the commit pipeline needs from the rest of the store.

use sealstone_platform::Result;

use crate::keys::{FormatVersion, StoreKey};
use crate::manifest::Epoch;
use crate::memtable::MemtableWriter;
use crate::types::sequence::Sequence;
use crate::version::{ManifestCommit, ManifestCommitHooks};
use crate::wal::WalWriter;

/// The manifest and the background threads, as the pipeline sees them. A commit calls this only to
/// anchor, to make room, or to have the next WAL prepared.
pub(crate) trait Environment {
    /// The current epoch, which is durable.
    fn epoch(&self) -> Epoch;

    /// See [`VersionSet::raise_format`](crate::version::VersionSet::raise_format).
    fn raise_format(&self, format: FormatVersion) -> Result<()>;

    /// Creates a WAL and durably records it in the manifest.
    fn create_wal(&self) -> Result<WalWriter>;

    /// See [`VersionSet::begin_epoch`](crate::version::VersionSet::begin_epoch).
    fn begin_epoch(
        &self,
        new_key: Option<StoreKey>,
        last: Sequence,
        anchored_epoch: u64,
    ) -> Result<WalWriter>;

    /// See [`VersionSet::needs_flush_before`](crate::version::VersionSet::needs_flush_before).
    fn needs_flush_before(&self, commit: &ManifestCommit) -> Result<bool>;

    /// See [`VersionSet::commit_in_manifest`](crate::version::VersionSet::commit_in_manifest).
    fn commit_in_manifest(
        &self,
        sequence: Sequence,
        commit: ManifestCommit,
        memtables: &mut MemtableWriter,
        hooks: ManifestCommitHooks,
    ) -> Result<()>;

    /// Says that there may be something new to flush or compact.
    fn schedule_work(&self);

    /// Asks for `Committer::prepare_wal_switch` to be called soon.
    fn request_wal_preparation(&self);

    /// Waits for `work` to make `is_done` true. Fails if an attempt at that work fails, or the store.
    fn wait_until(&self, work: Work, is_done: &dyn Fn() -> bool) -> Result<()>;
}

/// Background work that a caller can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    Flush,
    Compaction,
}

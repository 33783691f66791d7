//! The scheduler and the version set, as the commit pipeline's environment.

use sealstone_platform::Result;

use super::jobs::Scheduler;
use crate::commit::{Environment, Work};
use crate::keys::{FormatVersion, StoreKey};
use crate::manifest::Epoch;
use crate::memtable::MemtableWriter;
use crate::sync::wait;
use crate::types::sequence::Sequence;
use crate::version::{ManifestCommit, ManifestCommitHooks};
use crate::wal::WalWriter;

impl Environment for Scheduler {
    fn epoch(&self) -> Epoch {
        self.versions.epoch()
    }

    fn raise_format(&self, format: FormatVersion) -> Result<()> {
        self.versions.raise_format(format)
    }

    fn create_wal(&self) -> Result<WalWriter> {
        self.versions.create_wal()
    }

    fn begin_epoch(
        &self,
        new_key: Option<StoreKey>,
        last: Sequence,
        anchored_epoch: u64,
    ) -> Result<WalWriter> {
        self.versions.begin_epoch(new_key, last, anchored_epoch)
    }

    fn needs_flush_before(&self, commit: &ManifestCommit) -> Result<bool> {
        self.versions.needs_flush_before(commit)
    }

    fn commit_in_manifest(
        &self,
        sequence: Sequence,
        commit: ManifestCommit,
        memtables: &mut MemtableWriter,
        hooks: ManifestCommitHooks,
    ) -> Result<()> {
        self.versions.commit_in_manifest(sequence, commit, memtables, hooks)
    }

    fn schedule_work(&self) {
        self.dispatch(self.state.lock());
    }

    fn request_wal_preparation(&self) {
        let mut state = self.state.lock();
        state.wants_wal_preparation = true;
        self.dispatch(state);
    }

    fn wait_until(&self, work: Work, is_done: &dyn Fn() -> bool) -> Result<()> {
        let mut state = self.state.lock();
        let outages = state.outages(work).count;
        while !is_done() {
            self.check_progress(&mut state, work, outages)?;
            self.resume(&mut state, work);
            state = match self.job_for_caller(&mut state) {
                Some(job) => self.run(state, job),
                None => wait(&self.changed, state),
            };
        }
        Ok(())
    }
}

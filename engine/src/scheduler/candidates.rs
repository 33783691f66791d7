//! The keyspaces that need a compaction. A keyspace is looked at again only once it has changed, so
//! choosing a job takes no time for the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealstone_platform::Result;

use super::jobs::Scheduler;
use super::state::State;
use crate::compaction::{self, ManualCompaction};
use crate::types::keyspace::KeyspaceId;
use crate::version::{KeyspaceVersion, Version};

#[derive(Default)]
pub(super) struct Candidates(BTreeSet<KeyspaceId>);

impl Candidates {
    pub fn iter<'a>(
        &'a self,
        version: &'a Version,
    ) -> impl Iterator<Item = &'a Arc<KeyspaceVersion>> {
        self.0.iter().filter_map(|id| version.keyspace(*id).ok())
    }
}

impl Scheduler {
    /// Brings the candidates up to date, and returns the version that they are of.
    pub(super) fn refresh_candidates(&self, state: &mut State) -> Result<Arc<Version>> {
        let changed = self.versions.take_changed_keyspaces();
        let version = self.versions.tree.version()?;
        let options = &self.versions.options;
        for id in changed {
            state.candidates.0.remove(&id);
            let Ok(keyspace) = version.keyspace(id) else { continue };
            if compaction::is_due(keyspace, options) {
                state.candidates.0.insert(id);
            }
            if compaction::has_excess_value_garbage(keyspace, options) {
                state.reclaims.add(id, ManualCompaction::of_value_garbage(), None);
            }
        }
        Ok(version)
    }
}

//! The keyspaces that need a compaction. A keyspace is looked at again only once it has changed, so
//! choosing a job takes no time for the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealstone_platform::Result;

use super::reclaims::Reclaims;
use crate::compaction::{self, ManualCompaction};
use crate::types::keyspace::KeyspaceId;
use crate::version::{KeyspaceVersion, Version, VersionSet};

#[derive(Default)]
pub(super) struct Candidates(BTreeSet<KeyspaceId>);

impl Candidates {
    pub fn iter<'a>(
        &'a self,
        version: &'a Version,
    ) -> impl Iterator<Item = &'a Arc<KeyspaceVersion>> {
        self.0.iter().filter_map(|id| version.keyspace(*id).ok())
    }

    /// Looks at the keyspaces that have changed, and returns the version that it saw. Those with too
    /// much garbage in value files go to `reclaims`.
    pub fn refresh(
        &mut self,
        versions: &VersionSet,
        reclaims: &mut Reclaims,
    ) -> Result<Arc<Version>> {
        let changed = versions.take_changed_keyspaces();
        let version = versions.tree.version()?;
        for id in changed {
            self.0.remove(&id);
            let Ok(keyspace) = version.keyspace(id) else { continue };
            if compaction::is_due(keyspace, &versions.options) {
                self.0.insert(id);
            }
            if compaction::has_excess_value_garbage(keyspace, &versions.options) {
                reclaims.add(id, ManualCompaction::of_value_garbage(), None);
            }
        }
        Ok(version)
    }
}

//! The manual compactions that the background threads work through, one step at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::compaction::{BusyLevels, Compaction, ManualCompaction};
use crate::options::Options;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::version::Version;

/// A keyspace has at most one.
#[derive(Default)]
pub(super) struct Reclaims(BTreeMap<KeyspaceId, Reclaim>);

struct Reclaim {
    steps: ManualCompaction,
    /// It begins once the frozen memtables that end with this commit have been flushed.
    awaited_flush: Option<Sequence>,
}

impl Reclaims {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns false, and does nothing, if the keyspace has one already.
    pub fn add(
        &mut self,
        id: KeyspaceId,
        steps: ManualCompaction,
        awaited_flush: Option<Sequence>,
    ) -> bool {
        let Entry::Vacant(vacant) = self.0.entry(id) else { return false };
        vacant.insert(Reclaim { steps, awaited_flush });
        true
    }

    /// The next step of any that need not wait. The caller must run it.
    pub fn next_step(
        &mut self,
        version: &Version,
        options: &Options,
        busy: &BusyLevels,
    ) -> Option<Compaction> {
        let frozen = version.frozen.as_ref().map(|frozen| frozen.last_sequence);
        let mut ended = Vec::new();
        let mut step = None;
        for (id, reclaim) in &mut self.0 {
            let Ok(keyspace) = version.keyspace(*id) else {
                ended.push(*id);
                continue;
            };
            if frozen.is_some() && frozen == reclaim.awaited_flush {
                continue;
            }
            step = reclaim.steps.next(keyspace, options, busy);
            if step.is_some() {
                break;
            }
            if reclaim.steps.is_done() {
                ended.push(*id);
            }
        }
        for id in ended {
            self.0.remove(&id);
        }
        step
    }
}

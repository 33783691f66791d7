//! Counts the dead entries that scans step over, so that a compaction can remove them.

use std::collections::BTreeMap;

use crate::sync::Lock;
use crate::types::keyspace::KeyspaceId;
use crate::types::span::Span;

/// The waste in each keyspace since it was last dealt with.
#[derive(Default)]
pub(crate) struct WastedSteps(Lock<BTreeMap<KeyspaceId, Waste>>);

#[derive(Clone)]
pub(crate) struct Waste {
    pub steps: u64,
    /// Encloses the dead entries.
    pub span: Span,
}

impl WastedSteps {
    pub fn add(&self, keyspace: KeyspaceId, mut waste: Waste) {
        let mut by_keyspace = self.0.lock();
        if let Some(earlier) = by_keyspace.get(&keyspace) {
            waste.steps += earlier.steps;
            waste.span = Span::enclosing([&waste.span, &earlier.span]).expect("there are two");
        }
        by_keyspace.insert(keyspace, waste);
    }

    pub fn all(&self) -> BTreeMap<KeyspaceId, Waste> {
        self.0.lock().clone()
    }

    pub fn reset(&self, keyspace: KeyspaceId) {
        self.0.lock().remove(&keyspace);
    }
}

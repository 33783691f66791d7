//! Decides which leaves are shadowed by newer ones. The prover and the verifier must agree on it.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::leaf::{Effect, Leaf};

/// The keys and range tombstones seen so far, which hide older leaves.
///
/// Runs must be added newest first, and a run's range tombstones before its entries.
pub struct Shadow {
    /// The digest's time.
    time: u64,
    keys: BTreeSet<Vec<u8>>,
    of_newer_runs: Vec<Vec<Fragment>>,
    of_this_run: Vec<Fragment>,
}

/// A range tombstone. Those of one run are disjoint and in key order.
struct Fragment {
    start: Vec<u8>,
    end: Option<Vec<u8>>,
    sequence: u64,
}

impl Shadow {
    pub fn new(time: u64) -> Self {
        Self { time, keys: BTreeSet::new(), of_newer_runs: Vec::new(), of_this_run: Vec::new() }
    }

    /// Adds a leaf. Returns whether it is a live put that nothing hides, and so holds its key's value.
    pub fn add(&mut self, Leaf { key, sequence, effect }: &Leaf) -> bool {
        if let Effect::DeleteRange(end) = effect {
            let start = key.to_vec();
            let end = end.map(Vec::from);
            self.of_this_run.push(Fragment { start, end, sequence: *sequence });
            return false;
        }

        let is_deleted = covering(&self.of_this_run, key).is_some_and(|f| f.sequence > *sequence);
        let is_hidden = is_deleted || self.decides(key);
        self.keys.insert(key.to_vec());
        match effect {
            Effect::Put(_) => !is_hidden,
            Effect::ExpiringPut(_, deadline) => !is_hidden && *deadline > self.time,
            Effect::Delete | Effect::DeleteRange(_) => false,
        }
    }

    pub fn end_run(&mut self) {
        if !self.of_this_run.is_empty() {
            self.of_newer_runs.push(core::mem::take(&mut self.of_this_run));
        }
    }

    /// Whether the leaves so far settle `key`, so that no older leaf matters for it.
    pub fn decides(&self, key: &[u8]) -> bool {
        self.keys.contains(key) || self.of_newer_runs.iter().any(|run| covering(run, key).is_some())
    }
}

fn covering<'a>(fragments: &'a [Fragment], key: &[u8]) -> Option<&'a Fragment> {
    let index = fragments.partition_point(|fragment| *fragment.start <= *key).checked_sub(1)?;
    let fragment = &fragments[index];
    fragment.end.as_deref().is_none_or(|end| key < end).then_some(fragment)
}

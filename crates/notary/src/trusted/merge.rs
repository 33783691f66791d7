//! The merge that both the store and the notary run. It is not part of the API.
#![allow(missing_docs)]

use sealstone_platform::Result;
use sealstone_proof::format::Roots;
use sealstone_prover::Accumulator;

use super::messages::{Change, Item, MAX_KEY_BYTES, untrusted};

/// Takes the leaves of some runs by key, range tombstones before entries, and newer runs first. Its
/// memory does not grow with them.
pub struct Merge {
    /// Whether there is no older run, so that tombstones can go.
    is_bottom: bool,
    last: Option<(Vec<u8>, bool, u32)>,
    /// Each run's latest range tombstone.
    deleting: Vec<Option<Item>>,
    /// The union of those, while it may still grow.
    pending: Option<Item>,
}

/// The roots of a stream of leaves.
#[derive(Default)]
pub struct Trees([Accumulator; 2]);

impl Merge {
    pub fn new(run_count: usize, is_bottom: bool) -> Self {
        Self { is_bottom, last: None, deleting: vec![None; run_count], pending: None }
    }

    /// Gives the next leaf of one of the output's trees, if there is one.
    pub fn push(&mut self, run: u32, item: Item) -> Result<Option<Item>> {
        let place = (item.key.clone(), item.is_entry(), run);
        let end_fits = |end: &Vec<u8>| *end > item.key && end.len() <= MAX_KEY_BYTES;
        if self.last.as_ref().is_some_and(|last| *last >= place)
            || run as usize >= self.deleting.len()
            || item.key.len() > MAX_KEY_BYTES
            || matches!(&item.change, Change::DeleteRange(Some(end)) if !end_fits(end))
        {
            return Err(untrusted("the notary refuses leaves that are out of order or too long"));
        }
        let last = self.last.replace(place);
        if item.is_entry() {
            let is_hidden = last.is_some_and(|(key, is_entry, _)| is_entry && key == item.key)
                || self.deleting[..run as usize].iter().flatten().any(|t| ends_after(t, &item.key))
                || (self.is_bottom && matches!(item.change, Change::Delete));
            return Ok(Some(item).filter(|_| !is_hidden));
        }
        self.deleting[run as usize] = Some(item.clone());
        Ok(match &mut self.pending {
            _ if self.is_bottom => None,
            Some(pending) if ends_after(pending, &item.key) => {
                if !matches!(&item.change, Change::DeleteRange(Some(end)) if ends_after(pending, end))
                {
                    pending.change = item.change;
                }
                None
            }
            pending => pending.replace(item),
        })
    }

    /// The last leaf.
    pub fn finish(self) -> Option<Item> {
        self.pending
    }
}

fn ends_after(tombstone: &Item, key: &[u8]) -> bool {
    !matches!(&tombstone.change, Change::DeleteRange(Some(end)) if **end <= *key)
}

impl Trees {
    pub fn push(&mut self, item: &Item) {
        self.0[usize::from(item.is_entry())].push(item.leaf().subtree());
    }

    pub fn finish(&mut self) -> Roots {
        Roots { range_tombstones: self.0[0].finish(), entries: self.0[1].finish() }
    }
}

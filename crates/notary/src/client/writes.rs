use std::collections::BTreeMap;

use sealstone_crypto::random;
use sealstone_platform::Result;
use sealstone_proof::format::{Salt, Span, commitment};

use crate::trusted::messages::{Change, Item, MAX_KEY_BYTES, invalid};

/// Changes that a notary takes together, in the order in which they were added.
#[derive(Clone, Default)]
pub struct Writes {
    entries: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// Each start and its furthest end. They apply before the entries.
    ranges: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

type Opened = (Vec<Item>, Vec<(Salt, Vec<u8>)>);

impl Writes {
    /// No changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the value of `key`.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.entries.insert(key.as_ref().into(), Some(value.as_ref().into()));
        self
    }

    /// Removes `key`.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.entries.insert(key.as_ref().into(), None);
        self
    }

    /// Removes every key from `start` up to `end`, if there is one.
    pub fn delete_range(&mut self, start: &[u8], end: Option<&[u8]>) -> &mut Self {
        let span = Span { start, end };
        if !span.is_empty() {
            self.entries.retain(|key, _| !span.contains(key));
            let furthest = self.ranges.entry(start.into()).or_insert(Some(Vec::new()));
            *furthest = furthest.take().zip(end).map(|(old, end)| old.max(end.into()));
        }
        self
    }

    /// The leaves in the order of a merge, and what opens each put.
    pub(super) fn commit_to_values(&self) -> Result<Opened> {
        let mut keys =
            self.entries.keys().chain(self.ranges.keys()).chain(self.ranges.values().flatten());
        if keys.any(|key| key.len() > MAX_KEY_BYTES) {
            return Err(invalid("a notary takes keys of up to 16 KiB; shorten or hash it"));
        }
        let range = |(key, end): (&Vec<u8>, &Option<_>)| Item {
            key: key.clone(),
            change: Change::DeleteRange(end.clone()),
        };
        let (mut items, mut openings) = (Vec::from_iter(self.ranges.iter().map(range)), Vec::new());
        for (key, value) in &self.entries {
            let salt = random()?;
            let change = value
                .as_ref()
                .map_or(Change::Delete, |value| Change::Put(commitment(&salt, value)));
            items.push(Item { key: key.clone(), change });
            openings.extend(value.clone().map(|value| (salt, value)));
        }
        items.sort_by(|a, b| a.key.cmp(&b.key));
        Ok((items, openings))
    }
}

impl std::fmt::Debug for Writes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writes").finish_non_exhaustive()
    }
}

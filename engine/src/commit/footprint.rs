//! The keys that a commit reads or writes, in bounded memory.

use std::collections::BTreeMap;

use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::span::Span;

/// Beyond this many in one keyspace, neighbouring spans are joined. That can only add waiting.
const MAX_SPANS: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Footprint {
    /// Each list comes from [`Span::union`], and is not empty.
    spans: BTreeMap<KeyspaceId, Vec<Span>>,
    is_everything: bool,
}

impl Footprint {
    /// Every key of every keyspace.
    pub fn everything() -> Self {
        Self { spans: BTreeMap::new(), is_everything: true }
    }

    /// No span may be empty.
    pub fn of(spans: impl IntoIterator<Item = (KeyspaceId, Span)>) -> Self {
        let mut footprint = Self::default();
        footprint.extend(spans);
        footprint
    }

    /// No span may be empty.
    pub fn extend(&mut self, spans: impl IntoIterator<Item = (KeyspaceId, Span)>) {
        for (keyspace, span) in spans {
            let own = self.spans.entry(keyspace).or_default();
            own.push(span);
            if own.len() >= 2 * MAX_SPANS {
                shrink(own);
            }
        }
        self.spans.values_mut().for_each(shrink);
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_everything && self.spans.is_empty()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        if self.is_everything || other.is_everything {
            return !self.is_empty() && !other.is_empty();
        }
        self.spans.iter().any(|(keyspace, own)| {
            let Some(others) = other.spans.get(keyspace) else { return false };
            own.iter().any(|span| span.overlaps_any(others))
        })
    }

    /// Whether `mutation` writes one of its keys.
    pub(super) fn is_written_by(&self, mutation: &Mutation) -> bool {
        let Some(spans) = self.spans.get(&mutation.keyspace) else { return self.is_everything };
        match &mutation.operation {
            Operation::Point { key, .. } => {
                let first = spans.partition_point(|span| !span.end.is_after(key));
                spans.get(first).is_some_and(|span| span.contains(key))
            }
            Operation::DeleteRange(span) => span.overlaps_any(spans),
        }
    }
}

/// The keys that `mutation` writes.
pub(super) fn span_written(mutation: Mutation) -> (KeyspaceId, Span) {
    let span = match mutation.operation {
        Operation::Point { key, .. } => Span::of_key(key),
        Operation::DeleteRange(span) => span,
    };
    (mutation.keyspace, span)
}

fn shrink(spans: &mut Vec<Span>) {
    *spans = Span::union(std::mem::take(spans));
    if spans.len() > MAX_SPANS {
        *spans = spans.chunks(2).filter_map(Span::enclosing).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_key(keyspace: u64, key: &[u8]) -> Footprint {
        Footprint::of([(KeyspaceId(keyspace), Span::of_key(key))])
    }

    #[test]
    fn footprints_overlap_only_in_a_shared_key_of_one_keyspace() {
        let prefix = Footprint::of([(KeyspaceId(0), Span::with_prefix(b"a"))]);
        assert!(prefix.overlaps(&of_key(0, b"ab")));
        assert!(!prefix.overlaps(&of_key(0, b"b")));
        assert!(!prefix.overlaps(&of_key(1, b"ab")));
        assert!(prefix.overlaps(&Footprint::everything()));
        assert!(!Footprint::everything().overlaps(&Footprint::default()));
    }

    #[test]
    fn many_keys_stay_within_the_limit_and_none_is_forgotten() {
        let mut rng = fastrand::Rng::with_seed(1);
        let keys: Vec<_> = (0..5000).map(|_| rng.u64(..).to_be_bytes()).collect();
        let keyspace = KeyspaceId::DEFAULT;
        let footprint = Footprint::of(keys.iter().map(|key| (keyspace, Span::of_key(key))));

        assert!(footprint.spans[&keyspace].len() <= MAX_SPANS);
        for key in &keys {
            let operation = Operation::delete(key).unwrap();
            assert!(footprint.is_written_by(&Mutation { keyspace, operation }));
        }
    }
}

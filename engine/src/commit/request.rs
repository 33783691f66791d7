//! A commit as a batch or a transaction builds it up: its encoded operations, and its conditions.

use std::collections::BTreeMap;

use sealstone_platform::Result;

use super::conditions::Condition;
use super::footprint::span_written;
use crate::types::codec::Decoder;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::{BATCH_OVERHEAD_BYTES, Limits};
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::wal::SEALING_OVERHEAD_BYTES;

/// A call that would take the request over its limit fails, and changes nothing.
pub(crate) struct Request {
    pub limits: Limits,
    encoded: Vec<u8>,
    pub(super) conditions: Vec<Condition>,
    pub mutation_count: usize,
    /// Its size, as [`Limits::batch_bytes`] counts it.
    pub(super) bytes: usize,
}

impl Request {
    pub fn new(limits: Limits) -> Self {
        Self { limits, encoded: Vec::new(), conditions: Vec::new(), mutation_count: 0, bytes: 0 }
    }

    /// A copy for the queue. The sizes of its parts have been checked already.
    pub(super) fn copy_of<'a>(
        mutations: impl Iterator<Item = Mutation<'a>>,
        conditions: &[Condition],
    ) -> Self {
        let mut request = Self::new(Limits::MAX);
        request.conditions = conditions.to_vec();
        for mutation in mutations {
            mutation.encode(&mut request.encoded);
        }
        request
    }

    /// `is_erasable` is said of the mutation's keyspace.
    pub fn push(&mut self, mutation: &Mutation, is_erasable: bool) -> Result<()> {
        // The limit also bounds the WAL's record, which a reader holds whole.
        let sealing_bytes = if is_erasable { SEALING_OVERHEAD_BYTES } else { 0 };
        self.reserve(mutation.operation.data_bytes() + sealing_bytes)?;
        mutation.encode(&mut self.encoded);
        self.mutation_count += 1;
        Ok(())
    }

    /// Requires `key` to have `value`, or with `None` to be absent.
    pub fn require(
        &mut self,
        keyspace: KeyspaceId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        let expected = value.unwrap_or_default();
        Limits::MAX.check_entry(key, expected)?;
        self.reserve(key.len() + expected.len())?;
        let value = value.map(Into::into);
        self.conditions.push(Condition::HasValue { keyspace, key: key.into(), value });
        Ok(())
    }

    /// Requires that no commit after `since` wrote in `reads`. A snapshot must be held at `since` until
    /// the commit ends.
    pub fn require_unchanged(&mut self, reads: BTreeMap<KeyspaceId, Vec<Span>>, since: Sequence) {
        for (keyspace, spans) in reads {
            let spans = Span::union(spans);
            self.bytes += spans.len() * BATCH_OVERHEAD_BYTES;
            self.conditions.push(Condition::Unchanged { keyspace, spans, since });
        }
    }

    /// Requires that the store's time has not reached `deadline`.
    pub fn require_before(&mut self, deadline: Timestamp) {
        if !deadline.is_never() {
            self.conditions.push(Condition::Before(deadline));
        }
    }

    /// What [`Request::require_unchanged`] was given.
    pub fn spans_read(&self) -> impl Iterator<Item = (KeyspaceId, Span)> {
        let reads = self.conditions.iter().filter_map(|condition| match condition {
            Condition::Unchanged { keyspace, spans, .. } => Some((*keyspace, spans)),
            Condition::HasValue { .. } | Condition::Before(_) => None,
        });
        reads.flat_map(|(keyspace, spans)| spans.iter().map(move |span| (keyspace, span.clone())))
    }

    pub fn spans_written(&self) -> impl Iterator<Item = (KeyspaceId, Span)> {
        self.mutations().map(span_written)
    }

    pub(super) fn mutations(&self) -> impl Iterator<Item = Mutation<'_>> + Clone {
        let mut input = Decoder::new(&self.encoded);
        std::iter::from_fn(move || {
            (!input.is_empty()).then(|| Mutation::decode(&mut input).expect("it was encoded here"))
        })
    }

    fn reserve(&mut self, data_bytes: usize) -> Result<()> {
        let bytes = self.bytes + data_bytes + BATCH_OVERHEAD_BYTES;
        self.limits.check_batch(bytes)?;
        self.bytes = bytes;
        Ok(())
    }
}

//! Verifies one proof, and gives the page of entries that it proves.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::error::Error;
use crate::format::{Effect, Envelope, Reader, Shadow, Span, Statement};
use crate::tree;

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// What one proof has proven: that these are all the entries from `start` up to `next`, or if there
/// is none, up to `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The first key that the page covers.
    pub start: Vec<u8>,
    /// The first key after the range that was asked for, if that has an end.
    pub end: Option<Vec<u8>>,
    /// Where the next page begins, if one is needed.
    pub next: Option<Vec<u8>>,
    /// In key order.
    pub entries: Vec<Entry>,
    /// The deadlines of those that expire, by key, in milliseconds of Unix time. Each is after the
    /// [digest's time](crate::Digest::time).
    pub deadlines: BTreeMap<Vec<u8>, u64>,
}

/// Splits `bytes`, which holds proofs one after another, into those proofs. It ends after an error.
pub fn pages(mut bytes: &[u8]) -> impl Iterator<Item = Result<&[u8], Error>> {
    core::iter::from_fn(move || {
        let remaining = core::mem::take(&mut bytes);
        if remaining.is_empty() {
            return None;
        }

        let mut input = Reader(remaining);
        if let Err(error) = Envelope::decode(&mut input) {
            return Some(Err(error));
        }
        bytes = input.0;
        Some(Ok(&remaining[..remaining.len() - bytes.len()]))
    })
}

impl Page {
    /// The key, if the proof is about just one.
    pub fn key(&self) -> Option<&[u8]> {
        self.asked().only_key()
    }

    pub(crate) fn asked(&self) -> Span<'_> {
        Span { start: &self.start, end: self.end.as_deref() }
    }

    pub(crate) fn check(envelope: &Envelope, statement: &Statement) -> Result<Self, Error> {
        let span = envelope.covered();
        let mut input = Reader(envelope.trees);
        let mut shadow = Shadow::new(statement.time);
        let mut deadlines = BTreeMap::new();
        let mut entries = Vec::new();
        for run in &statement.runs {
            if span.is_empty() || span.only_key().is_some_and(|key| shadow.decides(key)) {
                break;
            }
            for root in [&run.range_tombstones, &run.entries] {
                for shown in tree::read(&mut input, root, span)? {
                    // A value must be shown exactly if it is part of the answer.
                    let is_answer = shadow.add(&shown.leaf) && span.contains(shown.leaf.key);
                    match (is_answer, shown.value) {
                        (true, Some(value)) => entries.push((shown.leaf.key.into(), value.into())),
                        (true, None) => return Err(Error::Incomplete),
                        (false, Some(_)) => return Err(Error::Malformed),
                        (false, None) => {}
                    }
                    if let (true, Effect::ExpiringPut(_, deadline)) = (is_answer, shown.leaf.effect)
                    {
                        deadlines.insert(shown.leaf.key.into(), deadline);
                    }
                }
            }
            shadow.end_run();
        }
        input.finish()?;

        entries.sort();
        Ok(Self {
            start: span.start.into(),
            end: envelope.asked.end.map(Vec::from),
            next: envelope.next.map(Vec::from),
            entries,
            deadlines,
        })
    }
}

use alloc::vec::Vec;

use crate::format::{Envelope, Reader, Roots, Shadow, Span};
use crate::{Error, tree};

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// What one proof has proven: that these are all the entries from `start` up to `next`, or if there
/// is none, up to `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The first key that it speaks for.
    pub start: Vec<u8>,
    /// The first key after the range that was asked for, if that has an end.
    pub end: Option<Vec<u8>>,
    /// Where the next page begins, if one is needed.
    pub next: Option<Vec<u8>>,
    /// In key order.
    pub entries: Vec<Entry>,
}

/// Cuts proofs that were written one after another apart. It ends after an error.
pub fn pages(mut bytes: &[u8]) -> impl Iterator<Item = Result<&[u8], Error>> {
    core::iter::from_fn(move || {
        let (whole, mut input) = (bytes, Reader(core::mem::take(&mut bytes)));
        (!whole.is_empty()).then(|| {
            Envelope::decode(&mut input)?;
            bytes = input.0;
            Ok(&whole[..whole.len() - bytes.len()])
        })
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

    pub(crate) fn check(envelope: &Envelope, runs: &[Roots]) -> Result<Self, Error> {
        let (span, mut input) = (envelope.covered(), Reader(envelope.trees));
        let (mut shadow, mut entries) = (Shadow::default(), Vec::new());
        for run in runs {
            if span.is_empty() || span.only_key().is_some_and(|key| shadow.decides(key)) {
                break;
            }
            for root in [&run.range_tombstones, &run.entries] {
                for shown in tree::read(&mut input, root, span)? {
                    match (shadow.add(&shown.leaf) && span.contains(shown.leaf.key), shown.value) {
                        (true, Some(value)) => entries.push((shown.leaf.key.into(), value.into())),
                        (true, None) => return Err(Error::Incomplete),
                        (false, Some(_)) => return Err(Error::Malformed),
                        (false, None) => {}
                    }
                }
            }
            shadow.end_run();
        }
        input.finish()?;
        entries.sort();
        let (end, next) = (envelope.asked.end.map(Vec::from), envelope.next.map(Vec::from));
        Ok(Self { start: span.start.into(), end, next, entries })
    }
}

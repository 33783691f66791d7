//! The outer layer of a proof: its digest, the range that it answers, and a checksum.

use alloc::vec::Vec;

use super::codec::{Reader, Sink, VERSION};
use crate::error::Error;

const MAGIC: &[u8; 7] = b"SEALPRF";

/// The keys from `start` up to but not including `end`. Without an `end`, all keys from `start` on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span<'a> {
    pub start: &'a [u8],
    pub end: Option<&'a [u8]>,
}

/// The parts of one proof.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub digest: &'a [u8],
    pub asked: Span<'a>,
    /// Where the next page begins, if this one does not reach the end.
    pub next: Option<&'a [u8]>,
    /// The pruned Merkle trees of the digest's runs, one after another.
    pub trees: &'a [u8],
}

/// Catches accidental damage, which could turn a proof into a valid one about another key. No security
/// depends on it.
pub fn checksum(bytes: &[u8]) -> [u8; 16] {
    let hash = blake3::hash(bytes);
    core::array::from_fn(|index| hash.as_bytes()[index])
}

impl<'a> Span<'a> {
    pub fn contains(&self, key: &[u8]) -> bool {
        self.start <= key && self.end.is_none_or(|end| key < end)
    }

    pub fn is_empty(&self) -> bool {
        !self.contains(self.start)
    }

    /// The key, if the span holds exactly one.
    pub fn only_key(&self) -> Option<&'a [u8]> {
        self.end?.strip_suffix(&[0]).filter(|key| *key == self.start)
    }
}

impl<'a> Envelope<'a> {
    /// The part of the range that this page covers.
    pub fn covered(&self) -> Span<'a> {
        Span { start: self.asked.start, end: self.next.or(self.asked.end) }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.digest.len() + self.trees.len() + 128);
        out.put(MAGIC);
        out.put_byte(VERSION);
        out.put_string(self.digest);
        out.put_string(self.asked.start);
        out.put_option(self.asked.end);
        out.put_option(self.next);
        out.put_string(self.trees);
        out.put(&checksum(&out));
        out
    }

    /// Reads the proof at the front of `input`.
    pub fn decode(input: &mut Reader<'a>) -> Result<Self, Error> {
        let bytes = input.0;
        input.magic(MAGIC, VERSION)?;
        let digest = input.string()?;
        let asked = Span { start: input.string()?, end: input.option()? };
        let next = input.option()?;
        let trees = input.string()?;

        let checked = &bytes[..bytes.len() - input.0.len()];
        let is_intact = checksum(checked) == input.array()?;
        let advances = next.is_none_or(|next| next != asked.start && asked.contains(next));
        if !is_intact || !advances {
            return Err(Error::Malformed);
        }
        Ok(Self { digest, asked, next, trees })
    }
}

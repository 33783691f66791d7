use alloc::vec::Vec;

use super::{Reader, Sink, VERSION};
use crate::Error;

const MAGIC: &[u8; 7] = b"SEALPRF";

/// The keys from `start` up to `end`, if there is one.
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
    pub trees: &'a [u8],
}

/// No security rests on it. It keeps a damaged proof from being a true one about another key.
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

    pub fn only_key(&self) -> Option<&'a [u8]> {
        self.end?.strip_suffix(&[0]).filter(|key| *key == self.start)
    }
}

impl<'a> Envelope<'a> {
    /// The keys that the proof speaks for.
    pub fn covered(&self) -> Span<'a> {
        Span { start: self.asked.start, end: self.next.or(self.asked.end) }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.digest.len() + self.trees.len() + 128);
        out.put(MAGIC);
        out.put(&[VERSION]);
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
        input.magic(MAGIC)?;
        let (digest, asked) =
            (input.string()?, Span { start: input.string()?, end: input.option()? });
        let (next, trees) = (input.option()?, input.string()?);
        let is_whole = checksum(&bytes[..bytes.len() - input.0.len()]) == input.array()?;
        let advances = next.is_none_or(|next| next != asked.start && asked.contains(next));
        (is_whole && advances)
            .then_some(Self { digest, asked, next, trees })
            .ok_or(Error::Malformed)
    }
}

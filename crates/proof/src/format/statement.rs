//! The message that a digest signs: which keyspace, as of which commit, has which Merkle roots.

use alloc::vec::Vec;

use super::codec::{Reader, Sink, VERSION};
use super::leaf::Subtree;
use crate::error::Error;

const MAGIC: &[u8; 7] = b"SEALDIG";
/// The version of a digest that has a time. Any other stays in the first, which every verifier reads.
const VERSION_WITH_TIME: u8 = 2;

/// What a digest signs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statement {
    pub store: [u8; 16],
    pub keyspace: Vec<u8>,
    pub epoch: u64,
    pub sequence: u64,
    /// The store's time in milliseconds of Unix time, or 0 if the keyspace has no deadline.
    pub time: u64,
    pub challenge: Option<[u8; 32]>,
    /// Newest first.
    pub runs: Vec<Roots>,
}

/// The two trees of a sorted run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roots {
    /// Disjoint fragments, in key order.
    pub range_tombstones: Subtree,
    /// Each key's newest put or delete, in key order.
    pub entries: Subtree,
}

impl Statement {
    pub fn encode(&self) -> Vec<u8> {
        let version = if self.time > 0 { VERSION_WITH_TIME } else { VERSION };
        let mut out = [&MAGIC[..], &[version], &self.store].concat();
        out.put_string(&self.keyspace);
        out.put_varint(self.epoch);
        out.put_varint(self.sequence);
        if self.time > 0 {
            out.put_varint(self.time);
        }
        out.put_option(self.challenge.as_ref().map(|challenge| &challenge[..]));
        out.put_varint(self.runs.len() as u64);
        for roots in &self.runs {
            roots.encode(&mut out);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let mut input = Reader(bytes);
        let has_time = input.magic(MAGIC, VERSION_WITH_TIME)? == VERSION_WITH_TIME;
        let challenge = |bytes: &[u8]| bytes.try_into().map_err(|_| Error::Malformed);
        let statement = Self {
            store: input.array()?,
            keyspace: input.string()?.into(),
            epoch: input.varint()?,
            sequence: input.varint()?,
            time: if has_time { input.varint()? } else { 0 },
            challenge: input.option()?.map(challenge).transpose()?,
            runs: (0..input.varint()?)
                .map(|_| Roots::decode(&mut input))
                .collect::<Result<_, _>>()?,
        };
        input.finish()?;
        if has_time && statement.time == 0 {
            return Err(Error::Malformed);
        }
        Ok(statement)
    }

    pub(crate) fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }
}

impl Roots {
    pub fn encode(&self, out: &mut impl Sink) {
        self.range_tombstones.encode(out);
        self.entries.encode(out);
    }

    pub fn decode(input: &mut Reader) -> Result<Self, Error> {
        Ok(Self { range_tombstones: Subtree::decode(input)?, entries: Subtree::decode(input)? })
    }
}

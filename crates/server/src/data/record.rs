//! The types of keys, and the record that describes a collection.

use bytes::{BufMut, Bytes};

use super::decoder::{Decoder, undecodable};
use super::stream_id::StreamId;
use crate::abort::Outcome;

/// A list grows in both directions from here.
const FIRST_LIST_POSITION: u64 = 1 << 63;

/// The discriminant is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    String = 0,
    Hash = 1,
    List = 2,
    Set = 3,
    SortedSet = 4,
    Stream = 5,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub kind: Kind,
    /// Its members' keys begin with this. It is zero until the first is written.
    pub id: u64,
    pub len: u64,
    /// Rises with each change, so that the record changes with its members. It also numbers them.
    pub revision: u64,
    /// That of the hash by which members are stored. It is random, so that no name is always in the same place.
    pub seed: u64,
    /// A list's first position.
    pub head: u64,
    /// How many levels a sorted set's rank index has.
    pub rank_levels: u8,
    pub stream: StreamState,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StreamState {
    pub last_id: StreamId,
    pub max_deleted_id: StreamId,
    pub added_count: u64,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::String, Self::Hash, Self::List, Self::Set, Self::SortedSet, Self::Stream];

    /// As `TYPE` gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Hash => "hash",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Stream => "stream",
        }
    }
}

impl Record {
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            id: 0,
            len: 0,
            revision: 0,
            seed: fastrand::u64(..),
            head: FIRST_LIST_POSITION,
            rank_levels: 0,
            stream: StreamState::default(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(34);
        out.put_u8(self.kind as u8);
        out.put_u64(self.id);
        out.put_u64(self.len);
        out.put_u64(self.revision);
        match self.kind {
            Kind::List => out.put_u64(self.head),
            Kind::Hash | Kind::Set => out.put_u64(self.seed),
            Kind::SortedSet => {
                out.put_u64(self.seed);
                out.put_u8(self.rank_levels);
            }
            Kind::Stream => {
                out.put_u128(self.stream.last_id.0);
                out.put_u128(self.stream.max_deleted_id.0);
                out.put_u64(self.stream.added_count);
            }
            Kind::String => unreachable!("a string has no record"),
        }
        out
    }

    pub(super) fn decode(bytes: Bytes) -> Outcome<Self> {
        let mut input = Decoder(bytes);
        let kind = Kind::ALL.get(usize::from(input.u8()?)).ok_or_else(undecodable)?;
        let mut record = Self::new(*kind);
        record.id = input.u64()?;
        record.len = input.u64()?;
        record.revision = input.u64()?;
        match kind {
            Kind::List => record.head = input.u64()?,
            Kind::Hash | Kind::Set => record.seed = input.u64()?,
            Kind::SortedSet => {
                record.seed = input.u64()?;
                record.rank_levels = input.u8()?;
            }
            Kind::Stream => {
                record.stream.last_id = StreamId(input.u128()?);
                record.stream.max_deleted_id = StreamId(input.u128()?);
                record.stream.added_count = input.u64()?;
            }
            Kind::String => return Err(undecodable()),
        }
        Ok(record)
    }
}

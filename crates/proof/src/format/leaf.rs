//! Leaves, nodes and their hashes. Each hash begins with the tag of its kind.

use super::codec::{Reader, Sink};
use crate::error::Error;

pub type Hash = [u8; 32];
pub type Salt = [u8; 16];

pub const NODE: u8 = 0;
/// In a proof, a subtree of which only the root is shown.
pub const PRUNED: u8 = 1;
const PUT: u8 = 2;
const DELETE: u8 = 3;
const DELETE_RANGE: u8 = 4;
/// In a proof, it begins a put whose value is shown. The salt, the value and the leaf follow.
pub const OPENED: u8 = 5;
const EXPIRING_PUT: u8 = 6;

/// The root of a binary tree of any shape, with its number of leaves. The default is the empty tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subtree {
    pub count: u64,
    pub hash: Hash,
}

/// A put, a delete or a range tombstone, as it is hashed.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    pub key: &'a [u8],
    pub sequence: u64,
    pub effect: Effect<'a>,
}

#[derive(Clone, Copy)]
pub enum Effect<'a> {
    /// With the value's [`commitment`].
    Put(Hash),
    /// With its deadline too, in milliseconds of Unix time. From then on it acts as a delete.
    ExpiringPut(Hash, u64),
    Delete,
    /// Deletes up to this key, or without one to the end. In its own run it hides only older entries.
    DeleteRange(Option<&'a [u8]>),
}

/// The hash that stands for a value. The salt stops someone who sees only the hash from guessing it.
#[inline]
pub fn commitment(salt: &Salt, value: &[u8]) -> Hash {
    hash_of(|out| {
        out.put(&[OPENED]);
        out.put(salt);
        out.put_string(value);
    })
}

#[inline]
fn hash_of(write: impl FnOnce(&mut blake3::Hasher)) -> Hash {
    let mut hasher = blake3::Hasher::new();
    write(&mut hasher);
    hasher.finalize().into()
}

impl Subtree {
    /// The parent of this subtree and `right`. Neither may be empty.
    #[inline]
    pub fn join(&self, right: &Self) -> Self {
        let hash = hash_of(|out| {
            out.put(&[NODE]);
            self.encode(out);
            right.encode(out);
        });
        Self { count: self.count.saturating_add(right.count), hash }
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Sink) {
        out.put_varint(self.count);
        if self.count > 0 {
            out.put(&self.hash);
        }
    }

    pub fn decode(input: &mut Reader) -> Result<Self, Error> {
        Ok(match input.varint()? {
            0 => Self::default(),
            count => Self { count, hash: input.array()? },
        })
    }
}

impl<'a> Leaf<'a> {
    #[inline]
    pub fn subtree(&self) -> Subtree {
        Subtree { count: 1, hash: hash_of(|out| self.encode(out)) }
    }

    /// Whether no later leaf of its tree can begin before `end`.
    pub fn reaches(&self, end: Option<&[u8]>) -> bool {
        match (self.effect, end) {
            (Effect::DeleteRange(None), _) => true,
            (_, None) => false,
            (Effect::DeleteRange(Some(own)), Some(end)) => own >= end,
            (_, Some(end)) => self.key >= end.strip_suffix(&[0]).unwrap_or(end),
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Sink) {
        out.put_byte(match self.effect {
            Effect::Put(_) => PUT,
            Effect::ExpiringPut(..) => EXPIRING_PUT,
            Effect::Delete => DELETE,
            Effect::DeleteRange(_) => DELETE_RANGE,
        });
        out.put_string(self.key);
        out.put_varint(self.sequence);
        match self.effect {
            Effect::Put(commitment) => out.put(&commitment),
            Effect::ExpiringPut(commitment, deadline) => {
                out.put(&commitment);
                out.put_varint(deadline);
            }
            Effect::Delete => {}
            Effect::DeleteRange(end) => out.put_option(end),
        }
    }

    pub fn decode(input: &mut Reader<'a>) -> Result<Self, Error> {
        let [tag] = input.array()?;
        let key = input.string()?;
        let sequence = input.varint()?;
        let effect = match tag {
            PUT => Effect::Put(input.array()?),
            EXPIRING_PUT => Effect::ExpiringPut(input.array()?, input.varint()?),
            DELETE => Effect::Delete,
            DELETE_RANGE => Effect::DeleteRange(input.option()?),
            _ => return Err(Error::Malformed),
        };
        Ok(Self { key, sequence, effect })
    }
}

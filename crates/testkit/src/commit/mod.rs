//! Random commits of every kind, for a store and for the model. Writes to a keyspace that does not
//! exist, or has been erased, are skipped.

mod effects;
mod random;
mod run;

use sealstone::{Durability, KeyspaceOptions};

use crate::model::time::Lifetime;
use crate::model::{Bounds, only};

/// One change.
#[derive(Clone, Debug)]
pub enum Write {
    /// A key and its value. It gets its keyspace's default TTL.
    Put(Vec<u8>, Vec<u8>),
    /// A key, its value, and how long it lives.
    PutExpiring(Vec<u8>, Vec<u8>, Lifetime),
    /// A key.
    Delete(Vec<u8>),
    /// A range of keys.
    DeleteRange(Bounds),
}

/// How a commit is made.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// A batch, or the plain methods where they suffice.
    Batch,
    /// A transaction that reads nothing.
    Transaction,
    /// An update. Its one write is a delete, or a put whose value is appended to the old one.
    Update,
    /// An increment by this much. Its one write is a put that only names the key.
    Increment(i64),
    /// A change of a deadline. Its one write is a put that only names the key.
    SetExpiry(Lifetime),
    /// A bulk load. Its writes are puts in one keyspace, in order.
    Load,
    /// Creates a keyspace, or changes its options. There are no writes.
    Set(&'static str, KeyspaceOptions),
    /// Drops a keyspace, unless it must be erased first. There are no writes.
    Drop(&'static str),
    /// Erases an erasable keyspace. There are no writes.
    Erase(&'static str),
}

/// Changes that are committed together.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Which API makes the commit.
    pub kind: Kind,
    /// In order, each with its keyspace.
    pub writes: Vec<(&'static str, Write)>,
    /// `None` leaves it to the store.
    pub durability: Option<Durability>,
}

impl Write {
    /// The keys that it writes.
    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Put(key, _) | Self::PutExpiring(key, ..) | Self::Delete(key) => only(key),
            Self::DeleteRange(bounds) => bounds.clone(),
        }
    }
}

impl Commit {
    /// One that changes a whole keyspace.
    pub fn of_keyspace(kind: Kind) -> Self {
        Self { kind, writes: Vec::new(), durability: Some(Durability::Disk) }
    }
}

/// What an update makes of a value.
fn appended(old: Option<&[u8]>, suffix: &[u8]) -> Vec<u8> {
    [old.unwrap_or_default(), suffix].concat()
}

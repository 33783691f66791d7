//! The kinds of entry that a key can have. RocksDB calls this a value type.
//!
//! # Adding a kind
//!
//! Add a variant to [`EntryKind`], with whatever it carries besides a value. The compiler then lists
//! the matches that must decide about it:
//!
//! | Decision | Where |
//! |---|---|
//! | Its bytes in a batch and in the WAL | `types/operation.rs` |
//! | Its bytes in a memtable | `memtable/record.rs`, `memtable/writer.rs` |
//! | Its bytes in a table | `table/value_field.rs`, `table/key_block.rs` |
//! | What a point read returns | [`EntryKind::into_stored`] |
//! | Whether a scan yields it | `read/scan.rs` |
//! | Whether a flush or compaction keeps it | `compaction/stream.rs` |
//! | Its Merkle leaf, which is a format of `sealstone-proof` | `types/merkle_leaf.rs` |
//! | How a table counts it | `table/meta.rs` |
//! | What `verify` checks, and what a salvage keeps | `table/verify.rs`, `table/salvage.rs` |
//!
//! The compiler cannot point at these steps:
//!
//! - Each of the three encodings has a decoder next to its encoder, which must learn the new tag.
//! - Earlier releases cannot read that tag, so only files of a newer format version may hold it.
//! - `compaction/stream.rs` drops an overwritten entry without looking at its kind. A kind that owns
//!   space elsewhere must be counted as garbage there, and in `TableMeta::has_garbage`.
//! - Users write it through `api/keyspace.rs` and `api/batch.rs`. The test kit's model and
//!   `docs/formats.md` must know it too.
//!
//! To keep that list complete, name every variant in a match on a kind: no `_` arm, `if let` or
//! `matches!`. The type has no `PartialEq` for the same reason.

use bytes::Bytes;

use super::timestamp::Timestamp;

/// What an entry does to its key.
///
/// `V` is the form that the value has at that point: its bytes, its location, or `()` where it has
/// not been read.
#[derive(Clone, Copy)]
pub(crate) enum EntryKind<V = ()> {
    /// Sets the key's value until a deadline, which may be [`Timestamp::NEVER`]. From then on it acts as
    /// a delete.
    Put(V, Timestamp),
    /// A point tombstone, which hides the key's older versions.
    Delete,
}

/// The value of a put, whether or not that has expired.
#[derive(Clone)]
pub(crate) struct Stored {
    pub value: Bytes,
    pub deadline: Timestamp,
}

impl<V> EntryKind<V> {
    /// The same kind, with its value, if it has one, in another form.
    #[inline]
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> EntryKind<W> {
        match self {
            Self::Put(value, deadline) => EntryKind::Put(convert(value), deadline),
            Self::Delete => EntryKind::Delete,
        }
    }

    /// Like [`EntryKind::map`], for a conversion that can fail.
    #[inline]
    pub fn try_map<W, E>(self, convert: impl FnOnce(V) -> Result<W, E>) -> Result<EntryKind<W>, E> {
        match self {
            Self::Put(value, deadline) => Ok(EntryKind::Put(convert(value)?, deadline)),
            Self::Delete => Ok(EntryKind::Delete),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Timestamp {
        match self {
            Self::Put(_, deadline) => *deadline,
            Self::Delete => Timestamp::NEVER,
        }
    }
}

impl EntryKind<Bytes> {
    /// What a point read finds if this is the newest entry that it sees.
    #[inline]
    pub fn into_stored(self) -> Option<Stored> {
        match self {
            Self::Put(value, deadline) => Some(Stored { value, deadline }),
            Self::Delete => None,
        }
    }
}

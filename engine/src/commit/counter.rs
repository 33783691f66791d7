//! The value of a counter: a signed number in 8 big-endian bytes.

use sealstone_platform::{Error, ErrorKind, Result};

use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;

/// What the latest increment wrote, unless that has a deadline. It saves the next one a read, if no other
/// commit lies between.
#[derive(Default)]
pub(super) struct LastIncrement {
    written: Option<(KeyspaceId, Sequence)>,
    key: Vec<u8>,
    value: [u8; 8],
}

impl LastIncrement {
    /// The value of `key`, if the commit at `last_sequence` incremented it.
    #[inline]
    pub fn value_of(
        &self,
        keyspace: KeyspaceId,
        key: &[u8],
        last_sequence: Sequence,
    ) -> Option<&[u8]> {
        let is_latest = self.written == Some((keyspace, last_sequence)) && self.key == key;
        is_latest.then_some(&self.value)
    }

    #[inline]
    pub fn set(&mut self, keyspace: KeyspaceId, key: &[u8], sequence: Sequence, value: [u8; 8]) {
        self.written = Some((keyspace, sequence));
        key.clone_into(&mut self.key);
        self.value = value;
    }
}

/// Adds `delta` to a stored counter. An absent one counts as 0.
#[inline]
pub(crate) fn add_to_counter(stored: Option<&[u8]>, delta: i64) -> Result<i64> {
    let count = match stored {
        Some(bytes) => i64::from_be_bytes(bytes.try_into().map_err(|_| not_a_counter())?),
        None => 0,
    };
    count.checked_add(delta).ok_or_else(overflow)
}

#[cold]
fn not_a_counter() -> Error {
    let message = "the key's value is not a counter of 8 bytes, so nothing was written; \
                   delete it first, or use update";
    Error::new(ErrorKind::InvalidInput, message)
}

#[cold]
fn overflow() -> Error {
    let message = "the counter would overflow 64 bits, so nothing was written";
    Error::new(ErrorKind::InvalidInput, message)
}

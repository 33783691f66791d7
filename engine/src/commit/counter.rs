//! The value of a counter: a signed number in 8 big-endian bytes.

use sealstone_platform::{Error, ErrorKind, Result};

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

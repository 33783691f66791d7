//! Helpers for comparing and searching keys, which are ordered bytewise.

use bytes::Bytes;

/// The smallest key greater than `key`.
pub(crate) fn successor(key: &[u8]) -> Bytes {
    [key, &[0]].concat().into()
}

/// The first `N` bytes of `key`, padded with zeros, to be compared as one big-endian integer. If
/// two abbreviations differ, they order as their keys do. If they are equal, the keys may still
/// differ.
#[inline]
pub(crate) fn abbreviate<const N: usize>(key: &[u8]) -> [u8; N] {
    if let Some(prefix) = key.first_chunk() {
        return *prefix;
    }
    let mut padded = [0; N];
    padded[..key.len()].copy_from_slice(key);
    padded
}

#[inline]
pub(crate) fn shared_prefix_bytes(a: &[u8], b: &[u8]) -> usize {
    // Whole chunks come first, so that a long prefix is not compared byte by byte.
    const CHUNK_BYTES: usize = 32;
    let (a_chunks, _) = a.as_chunks::<CHUNK_BYTES>();
    let (b_chunks, _) = b.as_chunks::<CHUNK_BYTES>();
    let start = CHUNK_BYTES * a_chunks.iter().zip(b_chunks).take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

/// A binary search for the first index in `low..high` for which `is_before` is false, or else
/// `high`.
#[inline]
pub(crate) fn partition_point(
    mut low: usize,
    mut high: usize,
    is_before: impl Fn(usize) -> bool,
) -> usize {
    while low < high {
        let middle = low + (high - low) / 2;
        if is_before(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

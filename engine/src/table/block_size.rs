//! Decides where a block ends.

use super::block_pointer::POINTER_BYTES;
use super::long_keys::LONG_PREFIX_BYTES;
use crate::keys::FormatVersion;
use crate::types::key_order::shared_prefix_bytes;

/// Roughly what the four varints of an entry take in a key block.
const ENTRY_OVERHEAD_BYTES: usize = 8;

/// A separated value counts towards its block's size up to this much. A get decodes all entries of a
/// block, and would be slowed by hundreds of pointers.
const MAX_SEPARATED_BYTES: usize = 256;

/// A block with a long prefix outgrows its target only until it has this many keys.
const KEYS_PER_LONG_PREFIX: usize = 128;

/// The size of the block that is being built.
pub(super) struct BlockSize {
    target_bytes: usize,
    /// The most that a block's keys take once they are decoded, unless it has only one.
    max_decoded_bytes: usize,
    /// Whether every reader keeps a long common prefix only once. Release 0.1.0 does not.
    readers_strip_prefixes: bool,
    /// What the key block holds: keys, inline values and pointers, before any compression.
    pub key_block_bytes: usize,
    separated_bytes: usize,
    key_count: usize,
    whole_key_bytes: usize,
    /// The length of the prefix that all keys of the block share.
    prefix_bytes: usize,
}

impl BlockSize {
    pub fn new(target_bytes: usize, max_decoded_bytes: usize, format: FormatVersion) -> Self {
        Self {
            target_bytes,
            max_decoded_bytes,
            readers_strip_prefixes: format >= FormatVersion::V2,
            key_block_bytes: 0,
            separated_bytes: 0,
            key_count: 0,
            whole_key_bytes: 0,
            prefix_bytes: 0,
        }
    }

    pub fn target_bytes(&self) -> usize {
        self.target_bytes
    }

    /// Whether the block ends before a key of `key_bytes`, which has a long prefix of
    /// `long_shared_bytes` in common with the last. `value_bytes` of sealed values precede the keys.
    #[inline]
    pub fn ends_before(
        &self,
        key_bytes: usize,
        long_shared_bytes: usize,
        value_bytes: usize,
    ) -> bool {
        let mut target_bytes = self.target_bytes;
        if self.key_count < KEYS_PER_LONG_PREFIX {
            // A new block would repeat the prefix twice, in its first key and in its fence.
            target_bytes += 2 * long_shared_bytes;
        }
        if value_bytes + self.key_block_bytes + self.separated_bytes >= target_bytes {
            return true;
        }
        let mut decoded_bytes = self.whole_key_bytes + key_bytes;
        if self.readers_strip_prefixes {
            decoded_bytes -= self.key_count * self.prefix_bytes.min(long_shared_bytes);
        }
        decoded_bytes > self.max_decoded_bytes
    }

    #[inline]
    pub fn add_key(&mut self, key_bytes: usize, long_shared_bytes: usize) {
        let mut stored_bytes = key_bytes;
        if self.key_count == 0 {
            self.prefix_bytes = key_bytes;
        } else {
            self.prefix_bytes = self.prefix_bytes.min(long_shared_bytes);
            stored_bytes -= long_shared_bytes;
        }
        self.key_block_bytes += stored_bytes + ENTRY_OVERHEAD_BYTES;
        self.key_count += 1;
        self.whole_key_bytes += key_bytes;
    }

    pub fn add_pointer(&mut self, value_bytes: usize) {
        self.key_block_bytes += POINTER_BYTES;
        self.separated_bytes += value_bytes.min(MAX_SEPARATED_BYTES);
    }

    pub fn start_block(&mut self) {
        self.separated_bytes = 0;
        self.key_block_bytes = 0;
        self.key_count = 0;
        self.whole_key_bytes = 0;
    }
}

/// The length of the prefix that two keys share if that is long, and otherwise 0.
#[inline]
pub(super) fn long_shared_bytes(a: &[u8], b: &[u8]) -> usize {
    if a.len().min(b.len()) < LONG_PREFIX_BYTES {
        return 0;
    }
    let shared_bytes = shared_prefix_bytes(a, b);
    if shared_bytes < LONG_PREFIX_BYTES { 0 } else { shared_bytes }
}

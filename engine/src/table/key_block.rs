//! The keys of one data block, and the ordering check.
//!
//! An entry is four varints and the rest of its key: how many bytes it shares with the previous
//! key, how many follow, its value's length plus one (0 for a delete), and its sequence.

use std::ops::Range;

use sealstone_crypto::Verified;

use crate::base::codec::{Decoder, Parsed, Sink, ensure};
use crate::base::cursor::Entry;
use crate::base::limits::{MAX_BLOCK_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::base::sequence::Sequence;
use crate::base::span::shared_prefix_bytes;

#[derive(Default)]
pub(super) struct KeyBlockBuilder {
    pub encoded: Vec<u8>,
    /// The key most recently added, even to an earlier block.
    pub last_key: Vec<u8>,
}

impl KeyBlockBuilder {
    #[inline]
    pub fn add(&mut self, key: &[u8], sequence: Sequence, value_bytes: Option<usize>) {
        let shared =
            if self.encoded.is_empty() { 0 } else { shared_prefix_bytes(key, &self.last_key) };
        self.encoded.put_varint(shared as u64);
        self.encoded.put_varint((key.len() - shared) as u64);
        self.encoded.put_varint(value_bytes.map_or(0, |bytes| bytes as u64 + 1));
        self.encoded.put_varint(sequence.0);
        self.encoded.put(&key[shared..]);
        key.clone_into(&mut self.last_key);
    }
}

/// A decoded key block. Decoding again reuses its memory.
#[derive(Default)]
pub(super) struct KeyBlock {
    /// The versions of a key share one copy of it.
    keys: Vec<u8>,
    entries: Vec<BlockEntry>,
}

#[derive(Clone, Copy)]
struct BlockEntry {
    key_start: u32,
    key_bytes: u32,
    sequence: Sequence,
    value_offset: u64,
    /// With the trailer, so it is 0 only for a delete.
    sealed_bytes: u32,
}

impl KeyBlock {
    /// Decodes a block and runs the ordering check: keys ascend, one key's sequences descend, and
    /// all keys are inside `bounds`. The sealed values must fill `values` exactly.
    pub fn decode(
        &mut self,
        plain: Verified,
        values: Range<u64>,
        bounds: Range<&[u8]>,
        trailer_bytes: usize,
    ) -> Parsed<()> {
        let Self { keys, entries } = self;
        keys.clear();
        entries.clear();
        let mut input = Decoder::new(&plain);
        let mut value_offset = values.start;
        let (mut key_start, mut previous_sequence) = (0, Sequence::LATEST);
        while !input.is_empty() {
            let previous_bytes = keys.len() - key_start;
            let shared = input.size(previous_bytes)?;
            let unshared = input.size(MAX_KEY_BYTES - shared)?;
            let value_field = input.size(MAX_VALUE_BYTES + 1)?;
            let sequence = Sequence::decode(&mut input)?;
            let suffix = input.take(unshared)?;

            // The shared prefix is as long as it can be, so the next byte decides the order.
            let is_ordered = match (suffix.first(), keys.get(key_start + shared)) {
                (None, None) => sequence < previous_sequence,
                (next, previous) => next > previous,
            };
            ensure(is_ordered, "its keys are out of order")?;
            if unshared > 0 {
                ensure(keys.len() <= MAX_BLOCK_BYTES, "a key block is too large")?;
                let previous_start = std::mem::replace(&mut key_start, keys.len());
                keys.extend_from_within(previous_start..previous_start + shared);
                keys.extend_from_slice(suffix);
            }
            let sealed_bytes = if value_field == 0 { 0 } else { value_field - 1 + trailer_bytes };
            entries.push(BlockEntry {
                key_start: key_start as u32,
                key_bytes: (shared + unshared) as u32,
                sequence,
                value_offset,
                sealed_bytes: sealed_bytes as u32,
            });
            value_offset += sealed_bytes as u64;
            previous_sequence = sequence;
        }
        ensure(value_offset == values.end, "a key block does not cover its values")?;
        let inside =
            |entry: Option<&BlockEntry>| entry.is_some_and(|e| bounds.contains(&self.key(e)));
        let fits = inside(self.entries.first()) && inside(self.entries.last());
        ensure(fits, "its keys are outside the index's bounds")
    }

    /// Keeps only each key's newest version at or before `sequence`.
    pub fn keep_visible(&mut self, sequence: Sequence) {
        let mut kept_key = None;
        self.entries.retain(|entry| {
            let key = Some((entry.key_start, entry.key_bytes));
            entry.sequence <= sequence && std::mem::replace(&mut kept_key, key) != key
        });
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// How many entries have a key before `key`.
    #[inline]
    pub fn rank(&self, key: &[u8]) -> usize {
        self.entries.partition_point(|entry| self.key(entry) < key)
    }

    /// The index of the newest version of `key` at or before `sequence`.
    #[inline]
    pub fn find(&self, key: &[u8], sequence: Sequence) -> Option<usize> {
        (self.rank(key)..self.count())
            .take_while(|&index| self.entry(index).key == key)
            .find(|&index| self.entries[index].sequence <= sequence)
    }

    #[inline]
    pub fn entry(&self, index: usize) -> Entry<'_> {
        let entry = &self.entries[index];
        Entry { key: self.key(entry), sequence: entry.sequence, is_delete: entry.sealed_bytes == 0 }
    }

    /// Where an entry's sealed value is in the file.
    #[inline]
    pub fn value_range(&self, index: usize) -> Range<u64> {
        let entry = &self.entries[index];
        entry.value_offset..entry.value_offset + u64::from(entry.sealed_bytes)
    }

    #[inline]
    fn key(&self, entry: &BlockEntry) -> &[u8] {
        &self.keys[entry.key_start as usize..][..entry.key_bytes as usize]
    }
}

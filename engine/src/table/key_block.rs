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
    /// The versions of a key share one copy of it. What follows the last key is scratch space.
    keys: Vec<u8>,
    entries: Vec<BlockEntry>,
    /// From this sequence on, a reader sees every entry.
    all_visible_from: Sequence,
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
        let Self { keys, entries, all_visible_from } = self;
        entries.clear();
        *all_visible_from = Sequence::ZERO;
        let mut input = Decoder::new(&plain);
        let mut value_offset = values.start;
        let (mut key_start, mut key_end, mut previous_sequence) = (0, 0, Sequence::LATEST);
        while !input.is_empty() {
            let shared = input.size(key_end - key_start)?;
            let unshared = input.size(MAX_KEY_BYTES - shared)?;
            let value_field = input.size(MAX_VALUE_BYTES + 1)?;
            let sequence = Sequence::decode(&mut input)?;
            let rest = input.rest();
            let suffix = input.take(unshared)?;

            // The shared prefix is as long as it can be, so the next byte decides the order.
            let is_ordered = match (suffix.first(), keys[key_start..key_end].get(shared)) {
                (None, None) => sequence < previous_sequence,
                (next, previous) => next > previous,
            };
            ensure(is_ordered, "its keys are out of order")?;
            if unshared > 0 {
                ensure(key_end <= MAX_BLOCK_BYTES, "a key block is too large")?;
                append_key(keys, key_start..key_end, shared, rest, unshared);
                (key_start, key_end) = (key_end, key_end + shared + unshared);
            } else if !entries.is_empty() {
                *all_visible_from = Sequence::LATEST.next();
            }
            *all_visible_from = sequence.max(*all_visible_from);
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
        if sequence >= self.all_visible_from {
            return;
        }
        let mut kept_key = None;
        self.entries.retain(|entry| {
            let key = Some((entry.key_start, entry.key_bytes));
            entry.sequence <= sequence && std::mem::replace(&mut kept_key, key) != key
        });
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.keys.len() + self.entries.capacity() * size_of::<BlockEntry>()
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

/// Writes a key after the `previous` one: `shared` bytes of that, then `unshared` bytes of `rest`.
/// Short parts are copied at a fixed size, which needs no call.
#[inline]
fn append_key(
    keys: &mut Vec<u8>,
    previous: Range<usize>,
    shared: usize,
    rest: &[u8],
    unshared: usize,
) {
    const SHORT: usize = 16;
    let suffix_start = previous.end + shared;
    let room = suffix_start + unshared + SHORT;
    if keys.len() < room {
        keys.resize(room.max(1024).next_power_of_two(), 0);
    }
    match keys[previous.start..].first_chunk::<SHORT>() {
        Some(&short) if shared <= SHORT => keys[previous.end..][..SHORT].copy_from_slice(&short),
        _ => keys.copy_within(previous.start..previous.start + shared, previous.end),
    }
    match rest.first_chunk::<SHORT>() {
        Some(short) if unshared <= SHORT => keys[suffix_start..][..SHORT].copy_from_slice(short),
        _ => keys[suffix_start..][..unshared].copy_from_slice(&rest[..unshared]),
    }
}

//! A key block: the entries of one block, with prefix-compressed keys, and the check of their
//! order.
//!
//! An entry is four varints: how many bytes its key shares with the previous key, how many follow,
//! its [`value_field`], and its sequence. Then come the rest of its key, and its value if that is
//! inline, or a pointer to it. The [`block_deadlines`] precede the entries, if there are any. In a table
//! with Merkle trees, a string of hashes precedes both.

use std::cmp::Ordering;
use std::ops::Range;

use sealstone_crypto::Verified;

use super::block_deadlines::{self, DeadlinesBuilder};
use super::block_pointer::BlockPointer;
use super::compression::decompress_into;
use super::long_keys::{Stripped, begins_with_long_key, strip_prefix};
use super::meta::{TOO_NEW, TableMeta};
use super::value_field::{self, ValueLength};
use crate::options::Sealing;
use crate::types::codec::{Decoder, Malformed, Parsed, Sink, ensure};
use crate::types::cursor::Entry;
use crate::types::entry_kind::EntryKind;
use crate::types::key_order::shared_prefix_bytes;
use crate::types::limits::{MAX_BLOCK_BYTES, MAX_KEY_BYTES};
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

const OUT_OF_BOUNDS: &str = "its keys are outside the index's bounds";

/// Where a put's value is.
#[derive(Clone, Copy)]
pub(super) enum Value<'a, T> {
    /// In the key block.
    Inline(&'a [u8]),
    /// In a unit of its own. For the builder `T` is its length without the trailer, and for a
    /// reader the unit's range in the file.
    Separate(T),
    /// In a value file.
    Pointer(BlockPointer),
}

#[derive(Default)]
pub(super) struct KeyBlockBuilder {
    pub sealing: Sealing,
    pub encoded: Vec<u8>,
    /// The key most recently added, even to an earlier block.
    pub last_key: Vec<u8>,
    pub deadlines: DeadlinesBuilder,
}

impl KeyBlockBuilder {
    #[inline]
    pub fn add(&mut self, key: &[u8], sequence: Sequence, kind: EntryKind<Value<usize>>) {
        let length = kind.map(|value| match value {
            Value::Inline(value) => ValueLength::Inline(value.len()),
            Value::Separate(bytes) => ValueLength::Separate(bytes),
            Value::Pointer(_) => ValueLength::Pointer,
        });
        let shared =
            if self.encoded.is_empty() { 0 } else { shared_prefix_bytes(key, &self.last_key) };

        self.encoded.put_varint(shared as u64);
        self.encoded.put_varint((key.len() - shared) as u64);
        self.encoded.put_varint(value_field::encode(length, self.sealing));
        self.encoded.put_varint(sequence.0);
        self.encoded.put(&key[shared..]);
        match kind {
            EntryKind::Put(Value::Inline(value), _) => self.encoded.put(value),
            EntryKind::Put(Value::Pointer(pointer), _) => pointer.encode(&mut self.encoded),
            EntryKind::Put(Value::Separate(_), _) | EntryKind::Delete => {}
        }
        self.deadlines.add(kind.deadline());
        key.clone_into(&mut self.last_key);
    }
}

/// A decoded key block. Decoding again reuses its memory.
#[derive(Default)]
pub(super) struct KeyBlock {
    /// What all keys begin with, if that is long. Otherwise it is empty. See [`super::long_keys`].
    prefix: Vec<u8>,
    /// The keys after that prefix, back to back. The versions of a key share one copy of it.
    /// What follows the last key is scratch space.
    keys: Vec<u8>,
    entries: Vec<BlockEntry>,
    /// Those of the first entries. They are apart so that a block without any pays nothing for them.
    deadlines: Vec<Timestamp>,
    /// A reader at this sequence or later sees every entry, so `keep_visible` has nothing to drop.
    /// If a key has several versions, it is above all sequences.
    all_visible_from: Sequence,
    /// With per-block sealing, it begins with the block's plaintext, which holds the inline values.
    plain: Vec<u8>,
    /// In a table with Merkle trees, the roots of the groups of leaves.
    pub group_hashes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct BlockEntry {
    key_start: u32,
    key_bytes: u32,
    sequence: Sequence,
    /// In the table's file, in the block's plaintext or in a value file, as `place` says.
    value_offset: u64,
    /// With the trailer, if the value has one.
    value_bytes: u32,
    /// For a pointer, its value file's index among the table's.
    reference: u16,
    place: Place,
}

/// The variants of [`Value`], and the place of a delete's value.
#[derive(Clone, Copy)]
enum Place {
    Nowhere,
    Inline,
    Separate,
    Pointer,
}

impl BlockEntry {
    /// Whether both are versions of one key. The start alone does not tell, since a key can be
    /// empty.
    #[inline]
    fn has_same_key(&self, other: &Self) -> bool {
        self.key_start == other.key_start && self.key_bytes == other.key_bytes
    }
}

impl KeyBlock {
    /// Decodes a block and runs the ordering check: keys ascend, one key's sequences descend, and
    /// all keys are inside `bounds`. The sealed values must fill `values` exactly.
    pub fn decode(
        &mut self,
        unit: Verified,
        values: Range<u64>,
        bounds: Range<&[u8]>,
        table: &TableMeta,
    ) -> Parsed<()> {
        // The buffer is taken out so that the entries can be decoded from it while `self` changes.
        let mut buffer = std::mem::take(&mut self.plain);
        let decoded = match table.layout.sealing {
            Sealing::PerValue => self.decode_plain::<false>(&unit, values, table),
            Sealing::PerBlock => decompress_into(table.layout.compression, unit, &mut buffer)
                .and_then(|plain| self.decode_plain::<true>(plain, values, table)),
        };
        if self.plain.is_empty() {
            self.plain = buffer;
        }
        decoded?;
        ensure(self.deadlines.len() <= self.count(), "it has more deadlines than entries")?;

        let (Some(first), Some(last)) = (self.entries.first(), self.entries.last()) else {
            return Err(Malformed(OUT_OF_BOUNDS));
        };
        let fits =
            self.compare(first, bounds.start).is_ge() && self.compare(last, bounds.end).is_lt();
        ensure(fits, OUT_OF_BOUNDS)
    }

    /// If it takes a prefix out of the keys, it leaves the block without that in `self.plain`.
    #[inline]
    fn decode_plain<const PER_BLOCK: bool>(
        &mut self,
        plain: &[u8],
        values: Range<u64>,
        table: &TableMeta,
    ) -> Parsed<()> {
        let mut input = Decoder::new(plain);
        if table.layout.proofs {
            input.string(plain.len())?.clone_into(&mut self.group_hashes);
        }

        self.deadlines.clear();
        if table.deadlines.is_some() {
            block_deadlines::decode(&mut input, &mut self.deadlines)?;
        }
        self.prefix.clear();
        if begins_with_long_key(input.rest())
            && let Some(Stripped { prefix, entries }) = strip_prefix(input.rest(), table)?
        {
            self.prefix.extend_from_slice(prefix);
            self.decode_entries::<PER_BLOCK>(&entries, Decoder::new(&entries), values, table)?;
            self.plain = entries;
            return Ok(());
        }
        self.decode_entries::<PER_BLOCK>(plain, input, values, table)
    }

    /// `input` is the part of `plain` that holds the entries.
    ///
    /// The sealing is a constant, so that this loop, which every read runs, does not branch on it.
    fn decode_entries<const PER_BLOCK: bool>(
        &mut self,
        plain: &[u8],
        mut input: Decoder,
        values: Range<u64>,
        table: &TableMeta,
    ) -> Parsed<()> {
        let sealing = if PER_BLOCK { Sealing::PerBlock } else { Sealing::PerValue };
        let trailer_bytes = table.key.header.suite.trailer_bytes();
        let Self { keys, entries, all_visible_from, .. } = self;
        entries.clear();
        *all_visible_from = Sequence::ZERO;

        let mut value_offset = values.start;
        // Where the latest key is in `keys`.
        let mut key_start = 0;
        let mut key_end = 0;
        let mut previous_sequence = Sequence::LATEST;
        while !input.is_empty() {
            let shared = input.size(key_end - key_start)?;
            let unshared = input.size(MAX_KEY_BYTES - shared)?;
            let value_field = value_field::read(&mut input, sealing)?;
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
                key_start = key_end;
                key_end += shared + unshared;
            } else if !entries.is_empty() {
                // This is an older version of the previous key.
                *all_visible_from = Sequence::LATEST.next();
            }
            previous_sequence = sequence;

            // A bulk load stores its entries with sequence 0, and the manifest has the real one.
            let sequence = sequence.max(table.loaded_at);
            ensure(sequence <= table.counts.newest, TOO_NEW)?;
            *all_visible_from = sequence.max(*all_visible_from);

            let kind = value_field::decode(value_field, sealing);
            let mut value_start = value_offset;
            let mut place = Place::Separate;
            let mut reference = 0;
            let value_bytes = match kind {
                EntryKind::Put(ValueLength::Separate(bytes), _) => {
                    value_offset += (bytes + trailer_bytes) as u64;
                    bytes + trailer_bytes
                }
                EntryKind::Put(ValueLength::Inline(bytes), _) => {
                    place = Place::Inline;
                    value_start = (plain.len() - input.rest().len()) as u64;
                    input.take(bytes)?.len()
                }
                EntryKind::Put(ValueLength::Pointer, _) => {
                    // The copy lets the compiler keep `input` in registers for the other kinds.
                    let mut rest = input.clone();
                    let pointer = BlockPointer::decode(&mut rest, table)?;
                    input = rest;
                    place = Place::Pointer;
                    reference = pointer.reference;
                    value_start = pointer.offset;
                    pointer.bytes as usize
                }
                EntryKind::Delete => {
                    place = Place::Nowhere;
                    0
                }
            };

            entries.push(BlockEntry {
                key_start: key_start as u32,
                key_bytes: (shared + unshared) as u32,
                sequence,
                value_offset: value_start,
                value_bytes: value_bytes as u32,
                reference,
                place,
            });
        }

        ensure(value_offset == values.end, "a key block does not cover its values")
    }

    /// Keeps only each key's newest version at or before `sequence`.
    pub fn keep_visible(&mut self, sequence: Sequence) {
        if sequence >= self.all_visible_from {
            return;
        }

        let Self { entries, deadlines, .. } = self;
        if !deadlines.is_empty() {
            deadlines.resize(entries.len(), Timestamp::NEVER);
        }
        let mut kept_count = 0;
        for index in 0..entries.len() {
            let entry = entries[index];
            let is_hidden = kept_count > 0 && entries[kept_count - 1].has_same_key(&entry);
            if entry.sequence > sequence || is_hidden {
                continue;
            }
            entries[kept_count] = entry;
            if !deadlines.is_empty() {
                deadlines[kept_count] = deadlines[index];
            }
            kept_count += 1;
        }
        entries.truncate(kept_count);
        deadlines.truncate(kept_count);
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        let entry_bytes = self.entries.capacity() * size_of::<BlockEntry>();
        let deadline_bytes = self.deadlines.capacity() * size_of::<Timestamp>();
        self.prefix.capacity() + self.keys.len() + self.plain.len() + entry_bytes + deadline_bytes
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The index of each key's newest version.
    pub fn newest_versions(&self) -> impl Iterator<Item = usize> {
        let entries = &self.entries;
        (0..entries.len())
            .filter(|&index| index == 0 || !entries[index - 1].has_same_key(&entries[index]))
    }

    /// How many entries have a key before `key`.
    #[inline]
    pub fn rank(&self, key: &[u8]) -> usize {
        match self.without_prefix(key) {
            Some(rest) => self.entries.partition_point(|entry| self.stored_key(entry) < rest),
            None if *key < *self.prefix => 0,
            None => self.count(),
        }
    }

    /// The index of the newest version of `key` at or before `sequence`.
    #[inline]
    pub fn find(&self, key: &[u8], sequence: Sequence) -> Option<usize> {
        let rest = self.without_prefix(key)?;
        let first = self.entries.partition_point(|entry| self.stored_key(entry) < rest);
        (first..self.count())
            .take_while(|&index| self.stored_key(&self.entries[index]) == rest)
            .find(|&index| self.entries[index].sequence <= sequence)
    }

    #[inline]
    pub fn sequence(&self, index: usize) -> Sequence {
        self.entries[index].sequence
    }

    #[inline]
    pub fn kind(&self, index: usize) -> EntryKind {
        let deadline = self.deadlines.get(index).copied().unwrap_or(Timestamp::NEVER);
        match self.entries[index].place {
            Place::Nowhere => EntryKind::Delete,
            Place::Inline | Place::Separate | Place::Pointer => EntryKind::Put((), deadline),
        }
    }

    /// A key with a long prefix is put together in `buffer`.
    pub fn entry<'a>(&'a self, index: usize, buffer: &'a mut Vec<u8>) -> Entry<'a> {
        buffer.clear();
        self.assemble_key(index, buffer);
        self.assembled_entry(index, buffer)
    }

    /// If the keys have a long prefix, leaves an entry's whole key in `buffer`. That must be empty,
    /// or must hold another key of this block.
    #[inline]
    pub fn assemble_key(&self, index: usize, buffer: &mut Vec<u8>) {
        if self.prefix.is_empty() {
            return;
        }
        if buffer.is_empty() {
            buffer.extend_from_slice(&self.prefix);
        }
        buffer.truncate(self.prefix.len());
        buffer.extend_from_slice(self.stored_key(&self.entries[index]));
    }

    /// `buffer` must have been given to [`KeyBlock::assemble_key`] for this entry.
    #[inline]
    pub fn assembled_entry<'a>(&'a self, index: usize, buffer: &'a [u8]) -> Entry<'a> {
        let entry = &self.entries[index];
        let key = if self.prefix.is_empty() { self.stored_key(entry) } else { buffer };
        Entry { key, sequence: entry.sequence, kind: self.kind(index) }
    }

    /// The value of an entry, which must have one, or where it is.
    #[inline]
    pub fn value(&self, index: usize) -> Value<'_, Range<u64>> {
        let BlockEntry { value_offset: offset, value_bytes: bytes, reference, place, .. } =
            self.entries[index];
        match place {
            Place::Inline => Value::Inline(&self.plain[offset as usize..][..bytes as usize]),
            Place::Separate | Place::Nowhere => Value::Separate(offset..offset + u64::from(bytes)),
            Place::Pointer => Value::Pointer(BlockPointer { reference, offset, bytes }),
        }
    }

    /// What an entry's value takes, wherever it is. It is 0 for a delete.
    pub fn value_bytes(&self, index: usize) -> u64 {
        self.entries[index].value_bytes.into()
    }

    /// How the entry's key compares with `key`.
    #[inline]
    fn compare(&self, entry: &BlockEntry, key: &[u8]) -> Ordering {
        match self.without_prefix(key) {
            Some(rest) => self.stored_key(entry).cmp(rest),
            None => self.prefix[..].cmp(key),
        }
    }

    #[inline]
    fn without_prefix<'a>(&self, key: &'a [u8]) -> Option<&'a [u8]> {
        if self.prefix.is_empty() { Some(key) } else { key.strip_prefix(&self.prefix[..]) }
    }

    #[inline]
    fn stored_key(&self, entry: &BlockEntry) -> &[u8] {
        &self.keys[entry.key_start as usize..][..entry.key_bytes as usize]
    }
}

/// Writes a key after the `previous` one: `shared` bytes of that, then `unshared` bytes of `rest`.
///
/// A short part is copied as a fixed 16 bytes, which needs no call to `memcpy`. The excess lands in
/// scratch space, or is overwritten by the second part.
#[inline(always)]
fn append_key(
    keys: &mut Vec<u8>,
    previous: Range<usize>,
    shared: usize,
    rest: &[u8],
    unshared: usize,
) {
    const SHORT: usize = 16;
    let suffix_start = previous.end + shared;
    let needed_bytes = suffix_start + unshared + SHORT;
    if keys.len() < needed_bytes {
        keys.resize(needed_bytes.max(1024).next_power_of_two(), 0);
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

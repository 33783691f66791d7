//! The committed strings that were used last, as plaintext. A hit saves finding, reading and opening the entry.
//!
//! It learns of each commit, so it is right only while the server is its store's one writer.
//!
//! A hit costs what its loads from memory cost. So an entry is in its hash table itself, and is evicted by the clock
//! algorithm, which needs no list. There are many small tables, so that none takes long to grow.

use std::cell::RefCell;
use std::hash::BuildHasher;

use bytes::Bytes;
use hashbrown::{DefaultHashBuilder, HashTable};

use super::keyspace::KeyspaceId;
use super::value::{Millis, Value};
use super::write_set::WriteSet;

/// A longer string gains little, and would push out many others.
const MAX_VALUE_BYTES: usize = 16 << 10;
/// What the allocator and a half-empty table take for an entry.
const ENTRY_OVERHEAD_BYTES: usize = 16 + 2 * size_of::<Entry>();
const SHARD_BYTES: usize = 1 << 20;
const MAX_SHARDS: usize = 4096;
const CACHE_LINE_BYTES: usize = 64;
/// It is odd, so the hand reaches every bucket. With a stride of 1, the table would be empty behind the hand and
/// crowded ahead of it, which makes probes long.
const CLOCK_STRIDE: usize = 0x9e37_79b9;

pub(super) struct StringCache {
    shards: RefCell<Vec<Shard>>,
    shard_bytes: usize,
    hasher: DefaultHashBuilder,
    /// An entry of an earlier generation is void. Freeing them all at once would keep every client waiting.
    generation: u32,
}

/// Of two keys with one hash, it holds the later.
#[derive(Default)]
struct Shard {
    entries: HashTable<Entry>,
    bytes: usize,
    /// The bucket at which the search for a victim goes on.
    clock_hand: usize,
}

struct Entry {
    hash: u64,
    key_and_value: Box<[u8]>,
    /// Zero is none, and [`ABSENT`] says that the key has no value.
    deadline: Millis,
    generation: u32,
    key_len: u16,
    keyspace: KeyspaceId,
    was_read: bool,
}

const ABSENT: Millis = Millis::MAX;

impl StringCache {
    const KEYSPACES: [KeyspaceId; 2] = [KeyspaceId::Default, KeyspaceId::Strings];

    pub fn new(bytes: usize) -> Self {
        let shard_count = bytes.div_ceil(SHARD_BYTES).min(MAX_SHARDS);
        let shards = Vec::from_iter((0..shard_count).map(|_| Shard::default()));
        let shard_bytes = bytes / shards.len();
        Self {
            shards: RefCell::new(shards),
            shard_bytes,
            hasher: DefaultHashBuilder::default(),
            generation: 0,
        }
    }

    #[inline]
    pub fn holds_keyspace(id: KeyspaceId) -> bool {
        Self::KEYSPACES.contains(&id)
    }

    /// `Some(None)` if the key is known to be absent. A value may have expired.
    #[inline]
    pub fn get(&self, id: KeyspaceId, key: &[u8]) -> Option<Option<Value>> {
        let hash = self.hash(id, key);
        let shards = &mut *self.shards.borrow_mut();
        let index = shard_index(shards, hash);
        let entry = shards[index].entries.find_mut(hash, |entry| entry.hash == hash)?;
        let (own_key, value) = entry.key_and_value.split_at(entry.key_len.into());
        if own_key != key || entry.keyspace != id || entry.generation != self.generation {
            return None;
        }

        entry.was_read = true;
        let deadline = (entry.deadline != 0).then_some(entry.deadline);
        Some(
            (entry.deadline != ABSENT)
                .then(|| Value { bytes: Bytes::copy_from_slice(value), deadline }),
        )
    }

    /// Loads the entries of `keys` into the processor's cache. In these short loops it waits for several at once,
    /// where the commands would wait for each in turn.
    pub fn prefetch(&self, id: KeyspaceId, keys: &[impl AsRef<[u8]>]) {
        let hashes = Vec::from_iter(keys.iter().map(|key| self.hash(id, key.as_ref())));
        let shards = self.shards.borrow();
        let find = |hash: u64| {
            shards[shard_index(&shards, hash)].entries.find(hash, |entry| entry.hash == hash)
        };
        let entries = Vec::from_iter(hashes.into_iter().map(find));
        for entry in entries.into_iter().flatten() {
            for byte in entry
                .key_and_value
                .iter()
                .step_by(CACHE_LINE_BYTES)
                .take(2)
                .chain(entry.key_and_value.last())
            {
                std::hint::black_box(*byte);
            }
        }
    }

    #[inline]
    pub fn insert(&self, id: KeyspaceId, key: &[u8], value: Option<&Value>) {
        let hash = self.hash(id, key);
        let shards = &mut *self.shards.borrow_mut();
        let index = shard_index(shards, hash);
        let shard = &mut shards[index];
        let was_read = shard.remove(hash).is_some_and(|old| old.was_read);

        let bytes = value.map_or(&[][..], |value| &value.bytes);
        let Some(key_len) =
            u16::try_from(key.len()).ok().filter(|_| bytes.len() <= MAX_VALUE_BYTES)
        else {
            return;
        };
        let entry = Entry {
            hash,
            key_and_value: [key, bytes].concat().into(),
            deadline: value
                .map_or(ABSENT, |value| value.deadline.map_or(0, |deadline| deadline.max(1))),
            generation: self.generation,
            key_len,
            keyspace: id,
            was_read,
        };
        shard.bytes += entry.bytes();
        shard.entries.insert_unique(hash, entry, |entry| entry.hash);
        while shard.bytes > self.shard_bytes {
            shard.advance_clock();
        }
    }

    /// Takes in a commit that has succeeded.
    pub fn apply(&mut self, writes: &WriteSet) {
        if Self::KEYSPACES.iter().any(|id| writes.keyspace(*id).has_deletions()) {
            self.clear();
        }
        for id in Self::KEYSPACES {
            let entries = &writes.keyspace(id).entries;
            self.prefetch(id, &Vec::from_iter(entries.keys()));
            for (key, write) in entries {
                self.insert(id, key, write.value.as_ref());
            }
        }
    }

    pub fn clear(&mut self) {
        self.generation = self.generation.wrapping_add(1);
        if self.generation == 0 {
            self.shards.get_mut().fill_with(Shard::default);
        }
    }

    #[inline]
    fn hash(&self, id: KeyspaceId, key: &[u8]) -> u64 {
        self.hasher.hash_one((id as u8, key))
    }
}

/// A table goes by the lowest and the highest bits of a hash, so this takes others.
#[inline]
fn shard_index(shards: &[Shard], hash: u64) -> usize {
    ((hash >> 24) as u32 % shards.len() as u32) as usize
}

impl Shard {
    fn remove(&mut self, hash: u64) -> Option<Entry> {
        let (entry, _) = self.entries.find_entry(hash, |entry| entry.hash == hash).ok()?.remove();
        self.bytes -= entry.bytes();
        Some(entry)
    }

    /// Evicts the next entry, unless that has been read since the hand last came by.
    fn advance_clock(&mut self) {
        self.clock_hand = (self.clock_hand + CLOCK_STRIDE) % self.entries.num_buckets();
        let Ok(mut entry) = self.entries.get_bucket_entry(self.clock_hand) else { return };
        if !std::mem::take(&mut entry.get_mut().was_read) {
            self.bytes -= entry.remove().0.bytes();
        }
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        self.key_and_value.len() + ENTRY_OVERHEAD_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_size_and_keeps_what_is_read() {
        let cache = StringCache::new(100_000);
        let value = Value::new(vec![0; 100]);
        cache.insert(KeyspaceId::Default, b"hot", Some(&value));
        for number in 0..10_000u32 {
            assert_eq!(cache.get(KeyspaceId::Default, b"hot"), Some(Some(value.clone())));
            cache.insert(KeyspaceId::Default, &number.to_be_bytes(), Some(&value));
        }
        let held_count = (0..10_000u32)
            .filter_map(|number| cache.get(KeyspaceId::Default, &number.to_be_bytes()))
            .count();
        assert!((450..=500).contains(&held_count), "{held_count}");
        assert_eq!(cache.get(KeyspaceId::Strings, b"hot"), None);
    }
}

//! Chunks of tables in one local file, which has no name and so goes with the process. It holds only what
//! the bucket does, and is trusted no more.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::locked;

pub(super) const CHUNK_BYTES: u64 = 64 << 10;

pub(super) struct DiskCache {
    file: File,
    max_slots: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tables: HashMap<Arc<str>, HashMap<u64, usize>>,
    slots: Vec<Slot>,
    free: Vec<usize>,
    /// Of CLOCK.
    hand: usize,
}

#[derive(Default)]
struct Slot {
    /// `None` while it is free or being written.
    owner: Option<(Arc<str>, u64)>,
    bytes: u64,
    /// Rises when it loses its owner, so that a reader can tell.
    uses: u64,
    is_wanted: bool,
}

impl DiskCache {
    pub fn new(folder: &Path, bytes: u64) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        Ok(Self {
            file: tempfile::tempfile_in(folder)?,
            max_slots: (bytes / CHUNK_BYTES) as usize,
            state: Mutex::default(),
        })
    }

    /// Fills as much of the start of `buffer` as it can, and returns how much that is.
    #[inline]
    pub fn read(&self, table: &str, buffer: &mut [u8], offset: u64) -> usize {
        let mut done = 0;
        while done < buffer.len() {
            let (chunk, within) =
                ((offset + done as u64) / CHUNK_BYTES, (offset + done as u64) % CHUNK_BYTES);
            let count = (buffer.len() - done).min((CHUNK_BYTES - within) as usize);
            let Some((slot, uses)) = locked(&self.state).find(table, chunk, within + count as u64)
            else {
                break;
            };
            let read = self
                .file
                .read_exact_at(&mut buffer[done..][..count], slot as u64 * CHUNK_BYTES + within);
            if read.is_err() || locked(&self.state).slots[slot].uses != uses {
                break;
            }
            done += count;
        }
        done
    }

    /// `offset` begins a chunk. On a full disk, it keeps less.
    pub fn keep(&self, table: &Arc<str>, bytes: &[u8], offset: u64) {
        for (chunk, bytes) in (offset / CHUNK_BYTES..).zip(bytes.chunks(CHUNK_BYTES as usize)) {
            let Some(slot) = locked(&self.state).take_slot(self.max_slots) else { return };
            let written = self.file.write_all_at(bytes, slot as u64 * CHUNK_BYTES);
            let mut state = locked(&self.state);
            if written.is_err() {
                return state.free.push(slot);
            }
            let own = &mut state.slots[slot];
            (own.owner, own.bytes) = (Some((table.clone(), chunk)), bytes.len() as u64);
            if let Some(earlier) =
                state.tables.entry(table.clone()).or_default().insert(chunk, slot)
            {
                state.release(earlier);
            }
        }
    }

    pub fn forget(&self, table: &str) {
        let mut state = locked(&self.state);
        state
            .tables
            .remove(table)
            .into_iter()
            .flat_map(HashMap::into_values)
            .for_each(|slot| state.release(slot));
    }
}

impl State {
    #[inline]
    fn find(&mut self, table: &str, chunk: u64, needed_bytes: u64) -> Option<(usize, u64)> {
        let index = *self.tables.get(table)?.get(&chunk)?;
        let slot = &mut self.slots[index];
        slot.is_wanted = true;
        (slot.bytes >= needed_bytes).then_some((index, slot.uses))
    }

    fn take_slot(&mut self, max_slots: usize) -> Option<usize> {
        if self.free.is_empty() && self.slots.len() < max_slots {
            self.slots.push(Slot::default());
            return Some(self.slots.len() - 1);
        }
        for _ in 0..2 * self.slots.len() {
            if !self.free.is_empty() {
                break;
            }
            self.hand = (self.hand + 1) % self.slots.len();
            let slot = &mut self.slots[self.hand];
            if let Some((table, chunk)) =
                slot.owner.clone().filter(|_| !std::mem::take(&mut slot.is_wanted))
            {
                if self
                    .tables
                    .get_mut(&table)
                    .is_some_and(|chunks| chunks.remove(&chunk).is_some() && chunks.is_empty())
                {
                    self.tables.remove(&table);
                }
                self.release(self.hand);
            }
        }
        self.free.pop()
    }

    fn release(&mut self, slot: usize) {
        self.slots[slot] = Slot { uses: self.slots[slot].uses + 1, ..Slot::default() };
        self.free.push(slot);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_size_and_gives_only_what_it_was_given() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, mut hits) = (DiskCache::new(folder.path(), 5 * CHUNK_BYTES).unwrap(), 0);
        let contents =
            |table: u64| Vec::from_iter((0..150_000).map(|at: u64| (at % 251 + table) as u8));
        for round in 0..200 {
            let (kept, asked, mut found) = (round % 7 % 4, round % 3, vec![0; 90_000]);
            cache.keep(&kept.to_string().into(), &contents(kept), 0);
            if round % 11 == 0 {
                cache.forget(&asked.to_string());
            }
            let count = cache.read(&asked.to_string(), &mut found, 60_000);
            assert!(found[..count] == contents(asked)[60_000..][..count]);
            hits += u32::from(count == found.len());
        }
        assert!(hits > 20 && cache.file.metadata().unwrap().len() <= 5 * CHUNK_BYTES);
    }
}

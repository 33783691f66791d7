//! Append-only bytes that readers borrow while one writer adds more.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const OFFSET_BITS: u32 = 18;
const MIN_CHUNK_BYTES: usize = 4 << 10;
const MAX_CHUNK_BYTES: usize = 1 << OFFSET_BITS;

/// A chunk and an offset in it, in [`Place::BITS`] bits.
#[derive(Clone, Copy, Default)]
pub(super) struct Place(pub u64);

impl Place {
    /// Enough for 128 GiB, far beyond the largest write buffer plus the largest batch.
    pub const BITS: u32 = 40;
}

#[derive(Default)]
pub(super) struct Arena {
    chunks: boxcar::Vec<Chunk>,
}

/// The first `filled` bytes are initialised and never change again.
struct Chunk {
    bytes: Box<[UnsafeCell<MaybeUninit<u8>>]>,
    filled: AtomicUsize,
}

// SAFETY: readers touch only the bytes below `filled`, and the one writer only those above it.
unsafe impl Sync for Chunk {}

impl Chunk {
    fn new(size: usize) -> Self {
        // SAFETY: the elements are `MaybeUninit` inside, so they need no initialisation.
        let bytes = unsafe { Box::new_uninit_slice(size).assume_init() };
        Self { bytes, filled: AtomicUsize::new(0) }
    }

    #[inline]
    fn room(&self) -> usize {
        self.bytes.len() - self.filled.load(Ordering::Relaxed)
    }
}

impl Arena {
    /// The bytes from `place` to the end of what its chunk holds so far.
    #[inline]
    pub fn from(&self, place: Place) -> &[u8] {
        let chunk = &self.chunks[(place.0 >> OFFSET_BITS) as usize];
        let filled = chunk.filled.load(Ordering::Acquire);
        // SAFETY: the writer initialised these bytes before it released `filled`, and never
        // writes below it. The chunk lives as long as `self`.
        let bytes = unsafe { std::slice::from_raw_parts(chunk.bytes.as_ptr().cast(), filled) };
        &bytes[place.0 as usize % MAX_CHUNK_BYTES..]
    }
}

/// There is exactly one for each arena, since it makes its own and cannot be cloned.
#[derive(Default)]
pub(super) struct ArenaWriter {
    arena: Arc<Arena>,
    /// The chunk that small entries share.
    current: usize,
    total_bytes: usize,
}

impl ArenaWriter {
    pub fn arena(&self) -> &Arc<Arena> {
        &self.arena
    }

    /// Stores `parts` next to each other.
    #[inline]
    pub fn push(&mut self, parts: [&[u8]; 3]) -> Place {
        let index = self.chunk_with_room(parts.iter().map(|part| part.len()).sum());
        let chunk = &self.arena.chunks[index];
        let start = chunk.filled.load(Ordering::Relaxed);
        let mut end = start;
        for part in parts {
            let free = &chunk.bytes[end..end + part.len()];
            // SAFETY: `free` is as long as `part` and lies above `filled`, where no reader looks
            // and so where `part` cannot be. `&mut self` excludes any other writer.
            unsafe {
                let free = UnsafeCell::raw_get(free.as_ptr()).cast::<u8>();
                free.copy_from_nonoverlapping(part.as_ptr(), part.len());
            }
            end += part.len();
        }
        chunk.filled.store(end, Ordering::Release);
        Place((index as u64) << OFFSET_BITS | start as u64)
    }

    #[inline]
    fn chunk_with_room(&mut self, size: usize) -> usize {
        self.total_bytes += size;
        let chunks = &self.arena.chunks;
        if chunks.get(self.current).is_some_and(|chunk| chunk.room() >= size) {
            return self.current;
        }
        let chunk_bytes = self.total_bytes.clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        if size > chunk_bytes / 8 {
            // A chunk of its own, so that little of a shared one is ever wasted.
            return chunks.push(Chunk::new(size));
        }
        self.current = chunks.push(Chunk::new(chunk_bytes));
        self.current
    }
}

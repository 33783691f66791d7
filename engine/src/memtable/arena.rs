//! Append-only bytes that readers borrow while one writer adds more.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const OFFSET_BITS: u32 = 18;
const MIN_CHUNK_BYTES: usize = 4 << 10;
const MAX_CHUNK_BYTES: usize = 1 << OFFSET_BITS;

/// Where a record begins: a chunk's index and an offset in that chunk, together in
/// [`ArenaOffset::BITS`] bits.
#[derive(Clone, Copy, Default)]
pub(super) struct ArenaOffset(pub u64);

impl ArenaOffset {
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
    /// The bytes from `offset` to the end of what its chunk holds so far.
    #[inline]
    pub fn bytes_from(&self, offset: ArenaOffset) -> &[u8] {
        let chunk = &self.chunks[(offset.0 >> OFFSET_BITS) as usize];
        let filled = chunk.filled.load(Ordering::Acquire);
        // SAFETY: the writer initialised these bytes before it released `filled`, and never
        // writes below it. The chunk lives as long as `self`.
        let bytes = unsafe { std::slice::from_raw_parts(chunk.bytes.as_ptr().cast(), filled) };
        &bytes[offset.0 as usize % MAX_CHUNK_BYTES..]
    }
}

/// The only writer of an arena. The unsafe code relies on there being no other, so a writer creates
/// its own arena and cannot be cloned.
#[derive(Default)]
pub(super) struct ArenaWriter {
    arena: Arc<Arena>,
    /// The index of the chunk that small records share.
    current: usize,
    total_bytes: usize,
}

impl ArenaWriter {
    pub fn arena(&self) -> &Arc<Arena> {
        &self.arena
    }

    /// Stores `parts` next to each other.
    #[inline]
    pub fn push<const N: usize>(&mut self, parts: [&[u8]; N]) -> ArenaOffset {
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
        ArenaOffset((index as u64) << OFFSET_BITS | start as u64)
    }

    #[inline]
    fn chunk_with_room(&mut self, size: usize) -> usize {
        self.total_bytes += size;
        let chunks = &self.arena.chunks;
        if chunks.get(self.current).is_some_and(|chunk| chunk.room() >= size) {
            return self.current;
        }
        self.add_chunk(size)
    }

    #[cold]
    fn add_chunk(&mut self, size: usize) -> usize {
        let chunks = &self.arena.chunks;
        let chunk_bytes = self.total_bytes.clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
        if size > chunk_bytes / 8 {
            // A large record gets a chunk of its own, so that little of a shared one is ever
            // wasted.
            return chunks.push(Chunk::new(size));
        }
        self.current = chunks.push(Chunk::new(chunk_bytes));
        self.current
    }
}

//! The memory of a ring.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(super) const WORD_BYTES: usize = 8;

/// Words that the other end may change at any time.
///
/// Nothing smaller than an aligned word is ever read or written, as Intel's advisories SA-00615 and SA-00657 demand
/// of an enclave. A method may panic beyond the last word.
pub trait SharedMemory: Send + Sync {
    /// All of the words.
    fn words(&self) -> &[AtomicU64];

    /// Reads one word, in order with all other loads and stores.
    #[inline]
    fn load(&self, index: usize) -> u64 {
        self.words()[index].load(SeqCst)
    }

    /// Fills `buffer`, which is whole words long, from the word at `index` on.
    fn read(&self, index: usize, buffer: &mut [u8]) {
        let (chunks, _) = buffer.as_chunks_mut::<WORD_BYTES>();
        let words = &self.words()[index..][..chunks.len()];
        for (chunk, word) in chunks.iter_mut().zip(words) {
            *chunk = word.load(Relaxed).to_ne_bytes();
        }
    }

    /// Writes `bytes`, which are whole words long, from the word at `index` on.
    fn write(&self, index: usize, bytes: &[u8]) {
        let (chunks, _) = bytes.as_chunks::<WORD_BYTES>();
        let words = &self.words()[index..][..chunks.len()];
        for (chunk, word) in chunks.iter().zip(words) {
            word.store(u64::from_ne_bytes(*chunk), Relaxed);
        }
    }
}

/// Words on the host's heap. Clones share them.
#[cfg_attr(not(unix), allow(dead_code))]
#[derive(Clone)]
pub(crate) struct HeapWords(Arc<[AtomicU64]>);

#[cfg(unix)]
impl HeapWords {
    pub fn zeroed(count: usize) -> Self {
        Self((0..count).map(|_| AtomicU64::new(0)).collect())
    }

    pub fn address(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }
}

impl SharedMemory for HeapWords {
    #[inline]
    fn words(&self) -> &[AtomicU64] {
        &self.0
    }
}

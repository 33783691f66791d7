//! One direction of a ring: a queue of bytes with one producer and one consumer.
//!
//! | Word | Holds | Set by |
//! |--:|---|---|
//! | 0 | How many bytes have been written | The producer |
//! | 16 | How many have been read | The consumer |
//! | 32, 48 | 1 if the producer, or the consumer, is about to sleep | That end. The other clears it when it wakes it. |
//! | 64 on | The bytes, at their count modulo the capacity | The producer |
//!
//! The first four are far apart, so that no two share a cache line.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::memory::{SharedMemory, WORD_BYTES};

const WRITTEN: usize = 0;
const READ: usize = 16;
const PRODUCER_SLEEPS: usize = 32;
const CONSUMER_SLEEPS: usize = 48;
const DATA: usize = 64;

/// Room for two of a table's writes, so that a flush goes on while the host writes one out.
pub(super) const CAPACITY_BYTES: usize = 1 << 20;
pub(super) const QUEUE_WORDS: usize = DATA + CAPACITY_BYTES / WORD_BYTES;
/// The size of a ring, with both of its queues.
pub(crate) const RING_WORDS: usize = 2 * QUEUE_WORDS;
/// The producer writes whole words, so it stays one word behind the consumer.
const MAX_QUEUED_BYTES: u64 = (CAPACITY_BYTES - WORD_BYTES) as u64;

pub(super) struct Producer {
    /// The queue's first word.
    start: usize,
    written: u64,
    /// The consumer's index, when it was last checked.
    read: u64,
    /// The word that `written` is inside of. It is written again as it fills.
    partial_word: [u8; WORD_BYTES],
}

pub(super) struct Consumer {
    start: usize,
    read: u64,
    /// The producer's index, when it was last checked.
    written: u64,
}

/// The word by which an end says that it is about to sleep.
#[derive(Clone, Copy)]
pub(super) struct SleepFlag(usize);

impl Producer {
    pub fn new(start: usize) -> Self {
        Self { start, written: 0, read: 0, partial_word: [0; WORD_BYTES] }
    }

    pub fn own_flag(&self) -> SleepFlag {
        SleepFlag(self.start + PRODUCER_SLEEPS)
    }

    pub fn consumer_flag(&self) -> SleepFlag {
        SleepFlag(self.start + CONSUMER_SLEEPS)
    }

    /// At least how many bytes fit. It is zero only if the queue is full.
    #[inline]
    pub fn room(&mut self, memory: &dyn SharedMemory) -> io::Result<usize> {
        if self.written - self.read > MAX_QUEUED_BYTES / 2 {
            self.read = checked(memory.load(self.start + READ), self.read, self.written)?;
        }
        Ok((MAX_QUEUED_BYTES - (self.written - self.read)) as usize)
    }

    /// Adds `bytes`, which must fit. The consumer sees them after [`Producer::publish`].
    pub fn push(&mut self, memory: &dyn SharedMemory, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let Piece { word, offset, length } = Piece::at(self.written, bytes.len());
            let (piece, rest) = bytes.split_at(length);
            if length >= WORD_BYTES {
                memory.write(self.start + word, piece);
            } else {
                self.partial_word[offset..].fill(0);
                self.partial_word[offset..][..length].copy_from_slice(piece);
                memory.words()[self.start + word]
                    .store(u64::from_ne_bytes(self.partial_word), Relaxed);
            }
            self.written += length as u64;
            bytes = rest;
        }
    }

    pub fn publish(&self, memory: &dyn SharedMemory) {
        memory.words()[self.start + WRITTEN].store(self.written, SeqCst);
    }
}

impl Consumer {
    pub fn new(start: usize) -> Self {
        Self { start, read: 0, written: 0 }
    }

    pub fn own_flag(&self) -> SleepFlag {
        SleepFlag(self.start + CONSUMER_SLEEPS)
    }

    pub fn producer_flag(&self) -> SleepFlag {
        SleepFlag(self.start + PRODUCER_SLEEPS)
    }

    /// At least how many bytes are there. It is zero only if the queue is empty.
    #[inline]
    pub fn available(&mut self, memory: &dyn SharedMemory) -> io::Result<usize> {
        if self.written == self.read {
            let most = self.read + MAX_QUEUED_BYTES;
            self.written = checked(memory.load(self.start + WRITTEN), self.read, most)?;
        }
        Ok((self.written - self.read) as usize)
    }

    /// Fills `buffer` with bytes that are there, and frees their room.
    pub fn pop(&mut self, memory: &dyn SharedMemory, mut buffer: &mut [u8]) {
        while !buffer.is_empty() {
            let Piece { word, offset, length } = Piece::at(self.read, buffer.len());
            let (piece, rest) = buffer.split_at_mut(length);
            if length >= WORD_BYTES {
                memory.read(self.start + word, piece);
            } else {
                piece.copy_from_slice(
                    &memory.load(self.start + word).to_ne_bytes()[offset..][..length],
                );
            }
            self.read += length as u64;
            buffer = rest;
        }
        memory.words()[self.start + READ].store(self.read, SeqCst);
    }
}

impl SleepFlag {
    pub fn set(self, memory: &dyn SharedMemory) {
        memory.words()[self.0].store(1, SeqCst);
    }

    pub fn clear(self, memory: &dyn SharedMemory) {
        memory.words()[self.0].store(0, SeqCst);
    }

    #[inline]
    pub fn is_set(self, memory: &dyn SharedMemory) -> bool {
        memory.load(self.0) != 0
    }
}

/// What one copy moves: whole words that do not wrap around, or else a part of one word.
struct Piece {
    /// From the queue's start.
    word: usize,
    /// Within that word.
    offset: usize,
    length: usize,
}

impl Piece {
    #[inline]
    fn at(count: u64, wanted_bytes: usize) -> Self {
        let position = (count % CAPACITY_BYTES as u64) as usize;
        let offset = position % WORD_BYTES;
        let length = if offset > 0 || wanted_bytes < WORD_BYTES {
            wanted_bytes.min(WORD_BYTES - offset)
        } else {
            (wanted_bytes - wanted_bytes % WORD_BYTES).min(CAPACITY_BYTES - position)
        };
        Self { word: DATA + position / WORD_BYTES, offset, length }
    }
}

#[inline]
fn checked(index: u64, least: u64, most: u64) -> io::Result<u64> {
    if (least..=most).contains(&index) {
        return Ok(index);
    }
    Err(io::Error::other("the other end has put an impossible index into the ring"))
}

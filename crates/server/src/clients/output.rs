//! A client's replies, and which of them wait for a commit.

use std::collections::VecDeque;
use std::ops::Range;

use crate::resp::Replies;

/// A buffer up to this size is kept for the next replies.
const KEPT_BUFFER_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct Output {
    pub replies: Replies,
    /// How much of the buffer has been sent.
    sent_bytes: usize,
    /// In the order of the buffer. Nothing after the first of these is sent either.
    held: VecDeque<Held>,
}

/// Replies, or messages to a subscriber, that rest on a commit.
struct Held {
    range: Range<usize>,
    /// The number of that commit.
    commit: u64,
    /// How many requests they answer.
    reply_count: usize,
}

impl Output {
    /// Where the next reply begins.
    #[inline]
    pub fn end(&self) -> usize {
        self.replies.bytes.len()
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.end() - self.sent_bytes
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.replies.bytes.capacity() + self.held.capacity() * size_of::<Held>()
    }

    #[inline]
    pub fn waits_for_commit(&self) -> bool {
        !self.held.is_empty()
    }

    /// Adds replies that were made elsewhere. They may be long, so they are copied only if need be.
    pub fn append(&mut self, replies: Vec<u8>) {
        if self.end() == 0 {
            self.replies.bytes = replies;
        } else {
            self.replies.bytes.extend(replies);
        }
    }

    /// Drops what has been added since `start`, none of which may be held.
    pub fn truncate(&mut self, start: usize) {
        self.replies.bytes.truncate(start);
        self.shrink_if_mostly_empty();
    }

    /// Holds back what has been added since `start`. Returns whether it is the first to wait for `commit`.
    #[inline]
    pub fn hold(&mut self, start: usize, commit: u64, reply_count: usize) -> bool {
        let range = start..self.end();
        let last = self.held.back_mut().filter(|last| last.commit == commit);
        let is_first = last.is_none();
        match last {
            Some(last) if last.range.end == start => {
                last.range.end = range.end;
                last.reply_count += reply_count;
            }
            _ => self.held.push_back(Held { range, commit, reply_count }),
        }
        is_first
    }

    pub fn release(&mut self, commit: u64) {
        while self.held.front().is_some_and(|held| held.commit <= commit) {
            self.held.pop_front();
        }
    }

    /// Replaces each held reply with `error`, and drops the held messages. Returns how many it has replaced.
    pub fn fail(&mut self, error: &str) -> usize {
        let old = std::mem::take(&mut self.replies.bytes);
        let mut kept_from = std::mem::take(&mut self.sent_bytes);
        let mut error_count = 0;
        for held in self.held.drain(..) {
            self.replies.bytes.extend_from_slice(&old[kept_from..held.range.start]);
            for _ in 0..held.reply_count {
                self.replies.error(error);
            }
            error_count += held.reply_count;
            kept_from = held.range.end;
        }
        self.replies.bytes.extend_from_slice(&old[kept_from..]);
        error_count
    }

    #[inline]
    pub fn sendable(&self) -> &[u8] {
        let end = self.held.front().map_or(self.end(), |held| held.range.start);
        &self.replies.bytes[self.sent_bytes..end]
    }

    /// Frees what has been sent, once that is most of the buffer.
    #[inline]
    pub fn mark_sent(&mut self, bytes: usize) {
        self.sent_bytes += bytes;
        if self.sent_bytes < self.unsent_bytes() {
            return;
        }

        let sent_bytes = std::mem::take(&mut self.sent_bytes);
        self.replies.bytes.drain(..sent_bytes);
        for held in &mut self.held {
            held.range = held.range.start - sent_bytes..held.range.end - sent_bytes;
        }
        self.shrink_if_mostly_empty();
    }

    #[inline]
    fn shrink_if_mostly_empty(&mut self) {
        if self.memory_bytes() > KEPT_BUFFER_BYTES.max(4 * self.end()) {
            self.replies.bytes.shrink_to_fit();
            self.held.shrink_to_fit();
        }
    }
}

//! What a client has sent, and the server has not run yet.

use std::collections::VecDeque;

use crate::resp::Parser;

/// Short reads are joined up to this size, so that the backlog's overhead stays small.
const CHUNK_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Input {
    pub parser: Parser,
    /// What was read while the client's requests could not run. It is in chunks, which are freed one by one.
    backlog: VecDeque<Vec<u8>>,
    backlog_bytes: usize,
}

impl Input {
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.parser.held_bytes() + self.backlog_bytes
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn add_to_backlog(&mut self, bytes: &[u8]) {
        self.backlog_bytes += bytes.len();
        match self.backlog.back_mut() {
            Some(last) if last.len() + bytes.len() <= CHUNK_BYTES => last.extend_from_slice(bytes),
            _ => self.backlog.push_back(bytes.to_vec()),
        }
    }

    /// Gives the parser the first chunk of the backlog.
    pub fn parse_backlog(&mut self) {
        let chunk = self.backlog.pop_front().unwrap_or_default();
        self.backlog_bytes -= chunk.len();
        self.parser.push(&chunk);
        if self.backlog.is_empty() {
            self.backlog.shrink_to_fit();
        }
    }
}

//! The positions of unfinished `SCAN`s. Clients need a cursor to be a number, and may use it on any
//! connection, so the server keeps the key that each number stands for.

use std::collections::VecDeque;
use std::sync::Mutex;

use bytes::Bytes;

use crate::data::Key;
use crate::sync::locked;

/// What a cursor takes in memory beside its key.
const CURSOR_OVERHEAD_BYTES: usize = 48;

pub(crate) struct Cursors {
    max_bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// The cursor of `positions[0]`. It starts at random, so that one from before a restart is unknown.
    oldest_cursor: u64,
    positions: VecDeque<Key>,
    bytes: usize,
}

impl Cursors {
    pub fn new(max_bytes: usize) -> sealstone::Result<Self> {
        // It has 52 bits, since some clients keep a cursor in a double.
        let oldest_cursor = (u64::from_le_bytes(sealstone_crypto::random()?) >> 12) + 1;
        let state = State { oldest_cursor, positions: VecDeque::new(), bytes: 0 };
        Ok(Self { max_bytes, state: Mutex::new(state) })
    }

    /// The first key that the scan has not seen, or `None` if the cursor is unknown in `database`.
    pub fn position(&self, database: u8, cursor: u64) -> Option<Bytes> {
        if cursor == 0 {
            return Some(Bytes::new());
        }
        let state = locked(&self.state);
        let index = usize::try_from(cursor.checked_sub(state.oldest_cursor)?).ok()?;
        let key = state.positions.get(index).filter(|key| key.database == database)?;
        Some(key.name.clone())
    }

    /// Returns a new cursor for `key`. It drops the oldest cursors to stay within its memory.
    pub fn insert(&self, key: &Key) -> u64 {
        let mut state = locked(&self.state);
        state.bytes += key.name.len() + CURSOR_OVERHEAD_BYTES;
        while state.bytes > self.max_bytes
            && let Some(oldest) = state.positions.pop_front()
        {
            state.oldest_cursor += 1;
            state.bytes -= oldest.name.len() + CURSOR_OVERHEAD_BYTES;
        }

        state.positions.push_back(key.copy());
        state.oldest_cursor + state.positions.len() as u64 - 1
    }
}

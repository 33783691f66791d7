use std::collections::VecDeque;
use std::sync::Mutex;

use bytes::Bytes;

use crate::locked;

const CURSOR_BYTES: usize = 48;

/// Where unfinished `SCAN`s go on. Clients need a cursor to be a number, and use it on any connection.
pub(super) struct Cursors {
    max_bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// The number of the oldest. It starts at random, so that one from before a restart is unknown.
    first: u64,
    positions: VecDeque<Bytes>,
    bytes: usize,
}

impl Cursors {
    pub fn new(max_bytes: usize) -> sealstone::Result<Self> {
        // Small enough for clients that keep it in a double.
        let first = (u64::from_le_bytes(sealstone_crypto::random()?) >> 12) + 1;
        Ok(Self {
            max_bytes,
            state: Mutex::new(State { first, positions: VecDeque::new(), bytes: 0 }),
        })
    }

    /// The first key that the scan has not seen.
    pub fn position(&self, cursor: u64) -> Option<Bytes> {
        if cursor == 0 {
            return Some(Bytes::new());
        }
        let state = locked(&self.state);
        state.positions.get(usize::try_from(cursor.checked_sub(state.first)?).ok()?).cloned()
    }

    pub fn remember(&self, key: &[u8]) -> u64 {
        let mut state = locked(&self.state);
        state.bytes += key.len() + CURSOR_BYTES;
        while state.bytes > self.max_bytes
            && let Some(oldest) = state.positions.pop_front()
        {
            (state.first, state.bytes) =
                (state.first + 1, state.bytes - oldest.len() - CURSOR_BYTES);
        }
        state.positions.push_back(Bytes::copy_from_slice(key));
        state.first + state.positions.len() as u64 - 1
    }
}

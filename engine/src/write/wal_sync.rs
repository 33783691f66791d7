use std::sync::{Arc, Condvar};

use sealstone_platform::Result;

use crate::base::lock::{Lock, wait};
use crate::base::sequence::{Sequence, Watermark};
use crate::log::LogSync;

/// Syncs the WAL outside the writer's lock. One sync serves everyone who is waiting for it.
pub(super) struct WalSync {
    /// The last commit that the storage has been handed.
    pub written: Watermark,
    pub synced: Watermark,
    state: Lock<State>,
    finished: Condvar,
}

struct State {
    /// Holds every written commit that is not synced. `None` once the store is closed.
    log: Option<Arc<LogSync>>,
    is_syncing: bool,
    waiters: usize,
}

impl WalSync {
    pub fn new(log: Arc<LogSync>, synced: Sequence) -> Self {
        Self {
            written: Watermark::new(synced),
            synced: Watermark::new(synced),
            state: Lock::new(State { log: Some(log), is_syncing: false, waiters: 0 }),
            finished: Condvar::new(),
        }
    }

    /// Everything written must have been synced.
    pub fn switch_to(&self, log: Option<Arc<LogSync>>) {
        self.state.lock().log = log;
    }

    /// Makes the commits up to `target`, which have been written, durable.
    #[inline]
    pub fn sync_to(&self, target: Sequence) -> Result<()> {
        if self.synced.get() >= target { Ok(()) } else { self.lead_or_follow(target) }
    }

    fn lead_or_follow(&self, target: Sequence) -> Result<()> {
        let mut state = self.state.lock();
        while state.is_syncing && self.synced.get() < target {
            state.waiters += 1;
            state = wait(&self.finished, state);
            state.waiters -= 1;
        }
        if self.synced.get() >= target {
            return Ok(());
        }
        let log = state.log.clone().expect("the log stays while a written commit is not synced");
        let written = self.written.get();
        state.is_syncing = true;
        drop(state);
        let _turn = Turn(self);
        log.sync().map(|()| self.synced.raise(written))
    }
}

/// Ends a sync, even one that panics.
struct Turn<'a>(&'a WalSync);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_syncing = false;
        let has_waiters = state.waiters > 0;
        drop(state);
        if has_waiters {
            self.0.finished.notify_all();
        }
    }
}

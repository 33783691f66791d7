//! Tells from successive reads of the anchor whether the writer has gone silent.
//!
//! It counts reads, and looks at no clock. So time in which this process was frozen, or could not reach the
//! anchor, is not held against the writer.

use std::time::Duration;

use sealstone::Heartbeat;
use sealstone::platform::AnchorEntry;

const MAX_DOUBLINGS: u32 = 6;

pub(super) struct Detector {
    /// The least time between two reads.
    interval: Duration,
    last_entry: Option<AnchorEntry>,
    /// How many reads in a row have found `last_entry`.
    read_count: u32,
    /// The claims since the heartbeat last changed. Each doubles the timeout, so that standbys whose recovery takes
    /// longer than the timeout do not depose each other for ever.
    unfinished_claims: u32,
    latest_heartbeat: Option<Heartbeat>,
}

impl Detector {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            last_entry: None,
            read_count: 0,
            unfinished_claims: 0,
            latest_heartbeat: None,
        }
    }

    pub fn observe(&mut self, entry: Option<AnchorEntry>) {
        if entry == self.last_entry {
            self.read_count = self.read_count.saturating_add(1);
            return;
        }

        let heartbeat = entry.as_ref().and_then(heartbeat_in);
        let position = |heartbeat: &Heartbeat| (heartbeat.epoch(), heartbeat.sequence());
        if heartbeat.as_ref().map(position) > self.latest_heartbeat.as_ref().map(position) {
            self.latest_heartbeat = heartbeat;
            self.unfinished_claims = 0;
        } else if value_of(&entry) != value_of(&self.last_entry) {
            self.unfinished_claims = MAX_DOUBLINGS.min(self.unfinished_claims + 1);
        }
        self.last_entry = entry;
        self.read_count = 1;
    }

    /// Forgets the silence so far.
    pub fn restart(&mut self) {
        self.read_count = 0;
    }

    pub fn has_been_silent_for(&self, timeout: Duration) -> bool {
        let silence = self.interval.saturating_mul(self.read_count.saturating_sub(1));
        silence >= timeout.saturating_mul(1 << self.unfinished_claims)
    }

    /// The anchor's version at the last read.
    pub fn version(&self) -> Option<u64> {
        self.last_entry.as_ref().map(|entry| entry.version)
    }

    /// The latest that the anchor has been seen to hold. It stays if the anchor goes back.
    pub fn latest_heartbeat(&self) -> Option<&Heartbeat> {
        self.latest_heartbeat.as_ref()
    }
}

fn value_of(entry: &Option<AnchorEntry>) -> Option<&str> {
    entry.as_ref().map(|entry| &*entry.value)
}

/// `docs/formats.md` describes the record. A pending one names a store that may never come to exist.
fn heartbeat_in(entry: &AnchorEntry) -> Option<Heartbeat> {
    let fields = entry.value.strip_prefix("sealstone1-anchor ")?;
    fields.split_whitespace().last()?.parse().ok()
}

//! Which tables and value files have data keys that are too old, and how fast they may be rewritten.

use std::time::{Duration, SystemTime};

use crate::compaction::{self, BusyLevels, Compaction, Step};
use crate::options::Options;
use crate::version::Version;

#[derive(Default)]
pub(super) struct KeyExpiry {
    /// Keys from before this are too old. `None` while no table or value file has such a key.
    cutoff: Option<SystemTime>,
    /// How much may be rewritten before the next interval. One large table can make it negative.
    allowance_bytes: i64,
}

impl KeyExpiry {
    /// A debt is carried over from the last interval, and an unused allowance is not.
    pub fn begin_interval(&mut self, cutoff: Option<SystemTime>, allowance_bytes: i64) {
        self.cutoff = cutoff;
        self.allowance_bytes = self.allowance_bytes.min(0) + allowance_bytes;
    }

    /// The next rewrite, if one is due and allowed.
    pub fn pick(
        &self,
        version: &Version,
        options: &Options,
        busy: &BusyLevels,
    ) -> Option<Compaction> {
        let cutoff = self.cutoff?;
        if self.allowance_bytes <= 0 {
            return None;
        }
        match compaction::rekey(version, options, busy, &|key| key.is_older_than(cutoff)) {
            Step::Run(job) => Some(job),
            Step::Wait | Step::Done => None,
        }
    }

    pub fn charge(&mut self, bytes: u64) {
        self.allowance_bytes -= bytes as i64;
    }
}

/// Keys that were issued before this are older than `age`.
pub(crate) fn key_cutoff(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

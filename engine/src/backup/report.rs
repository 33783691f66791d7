use std::fmt;
use std::ops::Bound;

use bytes::Bytes;
use sealstone_platform::Error;

/// What a salvage found. Outside the [`doubts`](Self::doubts), the new store holds exactly what the
/// damaged one did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SalvageReport {
    /// The keys that cannot be vouched for, by keyspace and in order.
    pub doubts: Vec<Doubt>,
    /// Whether whole commits may be missing, because a log is damaged or the heartbeat is not met.
    /// Then every key is in doubt, and so is the list of keyspaces.
    pub may_lack_commits: bool,
    /// The first fault in each damaged file.
    pub faults: Vec<Error>,
    /// The size of the log tails that were dropped as a crash's torn writes. Only a heartbeat tells
    /// those from damage.
    pub torn_bytes: u64,
}

/// A range in which a key may be missing, have an older value, or be back after its deletion. Every
/// value there was once written for its key.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Doubt {
    /// The keyspace's name.
    pub keyspace: String,
    /// The first key of the range.
    pub start: Bytes,
    /// The first key after the range, if it has an end.
    pub end: Option<Bytes>,
}

impl Doubt {
    /// The range, as a scan takes it.
    pub fn range(&self) -> (Bound<Bytes>, Bound<Bytes>) {
        (
            Bound::Included(self.start.clone()),
            self.end.clone().map_or(Bound::Unbounded, Bound::Excluded),
        )
    }
}

impl fmt::Debug for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Doubt").finish_non_exhaustive()
    }
}

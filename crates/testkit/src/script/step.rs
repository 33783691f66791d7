//! The steps that a script is made of.

use fastrand::Rng;

use crate::commit::Commit;
use crate::feed::Consumer;
use crate::model::time::Offset;
use crate::model::{Bounds, Direction, random_bounds, random_key, random_keyspace};

use crate::transaction::Call;

/// How many snapshots, and how many iterators, a session holds at once.
pub const MAX_HELD: usize = 4;

/// One thing to do. Every read is also made through each snapshot that is held.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the variants are named after the calls that they make")]
pub enum Step {
    Commit(Commit),
    /// Commits a batch with a requirement on `key` that holds, or that does not.
    Require {
        commit: Commit,
        keyspace: &'static str,
        key: Vec<u8>,
        holds: bool,
    },
    Get(&'static str, Vec<Vec<u8>>),
    /// The bits of `directions` choose the end that each entry is taken from.
    Range {
        keyspace: &'static str,
        bounds: Bounds,
        directions: u64,
    },
    Prefix {
        keyspace: &'static str,
        prefix: Vec<u8>,
        directions: u64,
    },
    /// Takes a digest if the keyspace gives proofs, and proves the range under all that are held.
    Prove {
        keyspace: &'static str,
        bounds: Bounds,
        page_bytes: usize,
    },
    /// Begins a transaction unless one is open.
    InTransaction(&'static str, Call),
    CommitTransaction,
    TakeSnapshot,
    DropSnapshot(usize),
    /// Starts an iterator that is read only much later.
    HoldIterator {
        keyspace: &'static str,
        directions: u64,
    },
    Sync,
    Flush,
    Compact,
    CompactRange(&'static str, Bounds),
    CompactKeyspace(&'static str),
    /// Takes up to `count` entries from one end, as the consumer of a queue does: it scans for the
    /// first, and deletes it.
    Dequeue {
        keyspace: &'static str,
        count: usize,
        direction: Direction,
        deletes_ranges: bool,
    },
    UpgradeFormat,
    Verify,
    /// Backs up, always to the same place, and checks the backup.
    Backup {
        read_only: bool,
    },
    Reopen {
        read_only_first: bool,
    },
    MoveClock(Offset),
    /// Opens the store again with `reset_time`, after this move of the clock.
    ResetTime(Offset),
    /// One of the feed's consumers takes up to `limit` commits, perhaps after a restart.
    Consume {
        consumer: usize,
        limit: usize,
        restarts: bool,
    },
    Reencrypt,
}

impl Step {
    /// Like [`Step::random`], for a store with [all features](crate::features::Features).
    pub fn random_with_all_features(rng: &mut Rng) -> Self {
        match rng.u16(..1000) {
            0..50 => Self::MoveClock(Offset::random_jump(rng)),
            50..110 => Self::Consume {
                consumer: rng.usize(..Consumer::COUNT),
                limit: [1, 3, 20, usize::MAX][rng.usize(..4)],
                restarts: rng.bool(),
            },
            110..112 => Self::ResetTime(Offset(rng.i64(-20..2) * 1000)),
            112..114 => Self::Reencrypt,
            _ => Self::random(rng).with_all_features(rng),
        }
    }

    /// Makes its writes ones for a store with all features.
    pub fn with_all_features(self, rng: &mut Rng) -> Self {
        match self {
            Self::Commit(_) => Self::Commit(Commit::random_with_all_features(rng)),
            Self::Require { commit, keyspace, key, holds } => {
                Self::Require { commit: commit.with_all_features(rng), keyspace, key, holds }
            }
            Self::InTransaction(keyspace, Call::Write(write)) => {
                Self::InTransaction(keyspace, Call::Write(write.with_random_lifetime(rng)))
            }
            step => step,
        }
    }

    /// Mostly commits and reads.
    pub fn random(rng: &mut Rng) -> Self {
        let keyspace = random_keyspace(rng);
        let directions = [0, u64::MAX, rng.u64(..)][rng.usize(..3)];
        match rng.u16(..1000) {
            0..465 => Self::Commit(Commit::random(rng)),
            465..473 => Self::Dequeue {
                keyspace,
                count: rng.usize(1..30),
                direction: [Direction::Forward, Direction::Backward][rng.usize(..2)],
                deletes_ranges: rng.bool(),
            },
            473..477 => Self::CompactRange(keyspace, random_bounds(rng)),
            477..479 => Self::CompactKeyspace(keyspace),
            479 => Self::UpgradeFormat,
            480..520 => Self::Require {
                commit: Commit::random_batch(rng),
                keyspace,
                key: random_key(rng),
                holds: rng.bool(),
            },
            520..630 => {
                let (keyspace, call) = Call::random(rng);
                Self::InTransaction(keyspace, call)
            }
            630..650 => Self::CommitTransaction,
            650..700 => {
                Self::Prove { keyspace, bounds: random_bounds(rng), page_bytes: 1 << rng.u8(8..16) }
            }
            700..816 => Self::Get(keyspace, (0..rng.u8(1..4)).map(|_| random_key(rng)).collect()),
            816..886 => Self::Range { keyspace, bounds: random_bounds(rng), directions },
            886..916 => Self::Prefix { keyspace, prefix: random_key(rng), directions },
            916..920 => Self::Backup { read_only: rng.bool() },
            920..940 => Self::TakeSnapshot,
            940..960 => Self::DropSnapshot(rng.usize(..MAX_HELD)),
            960..968 => Self::HoldIterator { keyspace, directions },
            968..974 => Self::Sync,
            974..988 => Self::Flush,
            988..992 => Self::Compact,
            992..995 => Self::Verify,
            _ => Self::Reopen { read_only_first: rng.bool() },
        }
    }
}

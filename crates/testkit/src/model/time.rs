//! Random lifetimes and jumps of the clock. Most are whole seconds, so the time often lands exactly on a
//! deadline.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use sealstone::Expiry;

/// The time of a workload in which nothing expires.
pub const NO_TIME: SystemTime = UNIX_EPOCH;

const SECOND_MILLIS: i64 = 1000;
const DAY_MILLIS: i64 = 24 * 3600 * SECOND_MILLIS;

/// A distance in time, either way, in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Offset(pub i64);

/// An [`Expiry`] that can be chosen before the time of its commit is known.
#[derive(Clone, Copy, Debug)]
pub enum Lifetime {
    /// No deadline, even where there is a default.
    Forever,
    /// A time to live.
    For(Duration),
    /// A fixed deadline, this far from the time of the write.
    Until(Offset),
}

impl Offset {
    /// A jump of the clock. It is mostly forward, so that the clock makes up for those that go back.
    pub fn random_jump(rng: &mut Rng) -> Self {
        Self(match rng.u8(..40) {
            0 => DAY_MILLIS,
            1..4 => -rng.i64(1..20) * SECOND_MILLIS,
            4 | 5 => [-1, 1][rng.usize(..2)],
            _ => rng.i64(-2..6) * SECOND_MILLIS,
        })
    }

    /// The time that is this far from `time`.
    pub fn from(self, time: SystemTime) -> SystemTime {
        let distance = Duration::from_millis(self.0.unsigned_abs());
        if self.0 < 0 { time - distance } else { time + distance }
    }
}

impl Lifetime {
    /// Mostly a few jumps of the clock. Some are over at once, and some outlast every workload.
    pub fn random(rng: &mut Rng) -> Self {
        match rng.u8(..12) {
            0 => Self::Forever,
            1 => Self::For(Duration::ZERO),
            2..7 => Self::For(random_ttl(rng)),
            _ => Self::Until(Offset(rng.i64(-2..15) * SECOND_MILLIS)),
        }
    }

    /// What the store is given at the time `now`.
    pub fn expiry(self, now: SystemTime) -> Expiry {
        match self {
            Self::Forever => Expiry::Never,
            Self::For(ttl) => Expiry::After(ttl),
            Self::Until(offset) => Expiry::At(offset.from(now)),
        }
    }

    /// The deadline that the store must make of that.
    pub fn deadline(self, now: SystemTime) -> Option<SystemTime> {
        match self {
            Self::Forever => None,
            Self::For(ttl) => Some(Offset(ttl.as_nanos().div_ceil(1_000_000) as i64).from(now)),
            Self::Until(offset) => Some(offset.from(now)),
        }
    }
}

/// A time to live of at least a millisecond. Some must be rounded up.
pub fn random_ttl(rng: &mut Rng) -> Duration {
    let seconds = Duration::from_secs(rng.u64(1..15));
    match rng.u8(..8) {
        0 => seconds + Duration::from_nanos(1),
        1 => seconds * 100,
        2 => seconds * 10_000_000,
        _ => seconds,
    }
}

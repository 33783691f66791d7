//! The id of a stream's entry.

use std::fmt;

/// A time in milliseconds in the high half, and a sequence number in the low half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId(pub(super) u128);

impl StreamId {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u128::MAX);

    pub fn new(time: u64, sequence: u64) -> Self {
        Self(u128::from(time) << 64 | u128::from(sequence))
    }

    pub fn time(self) -> u64 {
        (self.0 >> 64) as u64
    }

    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }

    pub fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }

    pub(super) fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.time(), self.0 as u64)
    }
}

//! Points in time, as deadlines and the store's time are kept: whole milliseconds of Unix time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealstone_platform::{Error, ErrorKind, Result};

use super::codec::{Decoder, Parsed, Sink, ensure};

/// An entry has expired at every time that is not before its deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(pub u64);

/// A timestamp that threads share without a lock, and that only rises.
#[derive(Default)]
pub(crate) struct RisingTime(AtomicU64);

impl Timestamp {
    /// The time of a store that has never had a deadline. No reading of a clock is this early.
    pub const ZERO: Self = Self(0);
    /// The end of the year 9999, which every system's clock type holds.
    pub const MAX: Self = Self(253_402_300_799_999);
    /// The deadline of an entry that does not expire.
    pub const NEVER: Self = Self(u64::MAX);

    /// A clock's reading, rounded down.
    #[inline]
    pub fn of_reading(reading: SystemTime) -> Self {
        let millis = reading.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self(millis.clamp(1, Self::MAX.0.into()) as u64)
    }

    /// A user's deadline, rounded up so that nothing expires early.
    pub fn of_deadline(deadline: SystemTime) -> Result<Self> {
        let since_epoch = deadline.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Self::ZERO.deadline_after(since_epoch)?.max(Self(1)))
    }

    /// The deadline that is `ttl` after this time, rounded up.
    pub fn deadline_after(self, ttl: Duration) -> Result<Self> {
        let millis = u128::from(self.0) + ttl.as_nanos().div_ceil(1_000_000);
        if millis > Self::MAX.0.into() {
            let message = "the deadline is after the year 9999; give an earlier one, or none";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self(millis as u64))
    }

    /// Anything after [`Timestamp::NEVER`] is still that.
    pub fn saturating_add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// It is zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    #[inline]
    pub fn is_never(self) -> bool {
        self == Self::NEVER
    }

    /// `None` for [`Timestamp::NEVER`].
    pub fn to_system_time(self) -> Option<SystemTime> {
        (!self.is_never()).then(|| UNIX_EPOCH + Duration::from_millis(self.0))
    }

    /// It must be neither [`Timestamp::ZERO`] nor [`Timestamp::NEVER`].
    #[inline]
    pub fn encode(self, out: &mut impl Sink) {
        out.put_varint(self.0);
    }

    #[inline]
    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        Self::checked(input.varint()?)
    }

    #[inline]
    pub fn checked(millis: u64) -> Parsed<Self> {
        ensure((1..=Self::MAX.0).contains(&millis), "a time is out of range")?;
        Ok(Self(millis))
    }

    /// Reads a time, or 0 for none.
    pub fn decode_optional(input: &mut Decoder) -> Parsed<Option<Self>> {
        Some(input.varint()?).filter(|millis| *millis > 0).map(Self::checked).transpose()
    }
}

impl RisingTime {
    #[inline]
    pub fn get(&self) -> Timestamp {
        Timestamp(self.0.load(Ordering::Acquire))
    }

    /// Most calls change nothing, and those leave the cache line shared.
    #[inline]
    pub fn raise(&self, time: Timestamp) {
        if time > self.get() {
            self.0.fetch_max(time.0, Ordering::AcqRel);
        }
    }
}

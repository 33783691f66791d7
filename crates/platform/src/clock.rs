//! The trait through which the time enters a store.

use std::time::SystemTime;

use crate::error::Result;

/// Tells the time by which entries expire.
///
/// A clock may jump either way, since the store's own time follows it only upwards. One that asks a
/// service returns `Unavailable` within a bounded time if it gets no answer.
#[doc(alias("TimeSource", "time provider"))]
pub trait Clock: Send + Sync + 'static {
    /// Takes a reading.
    fn now(&self) -> Result<SystemTime>;
}

/// The operating system's clock. **The host controls it**, so it can make entries expire early or late.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    #[inline]
    fn now(&self) -> Result<SystemTime> {
        Ok(SystemTime::now())
    }
}

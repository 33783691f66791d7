//! The clocks that a store's time follows.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sealstone_platform::Clock;

#[derive(Clone, Default)]
pub(crate) struct ClockOptions {
    /// `None` means the system's, except in an enclave.
    pub host: Option<Arc<dyn Clock>>,
    pub trusted: Option<TrustedClock>,
    /// Whether the open gives up the time that the store has recorded.
    pub resets_time: bool,
}

#[derive(Clone)]
pub(crate) struct TrustedClock {
    pub clock: Arc<dyn Clock>,
    /// How far the host's clock may carry the store's time beyond the last reading.
    pub slack: Duration,
}

impl fmt::Debug for ClockOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

//! A stored value with its deadline, and times in the unit that Redis uses.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use sealstone::Expiry;

/// Milliseconds since 1970.
pub(crate) type Millis = u64;

/// The end of the year 9999. The store takes no later deadline.
pub(crate) const LAST_DEADLINE: Millis = 253_402_300_799_999;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Value {
    pub bytes: Bytes,
    pub deadline: Option<Millis>,
}

impl Value {
    /// A value that does not expire.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), deadline: None }
    }

    pub(super) fn expiry(&self) -> Expiry {
        self.deadline
            .map(|deadline| SystemTime::UNIX_EPOCH + Duration::from_millis(deadline))
            .into()
    }
}

pub(super) fn to_millis(time: SystemTime) -> Millis {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}

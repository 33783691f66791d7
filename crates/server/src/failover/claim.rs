//! The anchor as one takeover uses it, which knows whether that takeover's claim is still the latest.

use std::sync::{Arc, Mutex};

use sealstone::platform::AnchorEntry;
use sealstone::{Anchor, Error, ErrorKind, Result};

use crate::sync::locked;

/// The first swap of a writable open is its claim. Once that has succeeded, all calls pass.
pub(super) struct Claim {
    anchor: Arc<dyn Anchor>,
    condition: Condition,
    /// What the last swap that has succeeded gave.
    own_version: Mutex<Option<u64>>,
}

/// When the anchor may be claimed.
pub(super) enum Condition {
    Always,
    /// Only while it has this version.
    Unchanged(Option<u64>),
}

impl Claim {
    pub fn new(anchor: Arc<dyn Anchor>, condition: Condition) -> Self {
        Self { anchor, condition, own_version: Mutex::default() }
    }

    /// Whether an anchor of this version has had no swap since this claim's last one.
    pub fn holds_at(&self, version: Option<u64>) -> bool {
        version.is_some() && version == *locked(&self.own_version)
    }

    /// Fails with `Fenced` unless the anchor was last swapped through this claim.
    pub fn confirm(&self) -> Result<()> {
        if self.holds_at(self.anchor.read()?.map(|entry| entry.version)) {
            return Ok(());
        }
        Err(self.lost())
    }

    fn lost(&self) -> Error {
        let message = format!("another server has just updated the anchor {}", self.location());
        Error::new(ErrorKind::Fenced, message)
    }
}

impl Anchor for Claim {
    fn location(&self) -> String {
        self.anchor.location()
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        self.anchor.read()
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        if let Condition::Unchanged(version) = self.condition
            && locked(&self.own_version).is_none()
            && expected != version
        {
            return Err(self.lost());
        }
        let version = self.anchor.swap(expected, value)?;
        if version.is_some() {
            *locked(&self.own_version) = version;
        }
        Ok(version)
    }
}

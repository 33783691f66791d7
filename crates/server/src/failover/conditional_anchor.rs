//! An anchor that can be claimed only if it has not changed since a standby found it silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use sealstone::platform::AnchorEntry;
use sealstone::{Anchor, Error, ErrorKind, Result};

/// The first swap of a writable open is its claim. Once that has succeeded, all calls pass.
pub(super) struct ConditionalAnchor {
    anchor: Arc<dyn Anchor>,
    silent_version: Option<u64>,
    is_claimed: AtomicBool,
}

impl ConditionalAnchor {
    pub fn new(anchor: Arc<dyn Anchor>, silent_version: Option<u64>) -> Self {
        Self { anchor, silent_version, is_claimed: AtomicBool::new(false) }
    }
}

impl Anchor for ConditionalAnchor {
    fn location(&self) -> String {
        self.anchor.location()
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        self.anchor.read()
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        if !self.is_claimed.load(SeqCst) && expected != self.silent_version {
            let message = format!("another server has just updated the anchor {}", self.location());
            return Err(Error::new(ErrorKind::Locked, message));
        }
        let version = self.anchor.swap(expected, value)?;
        self.is_claimed.fetch_or(version.is_some(), SeqCst);
        Ok(version)
    }
}

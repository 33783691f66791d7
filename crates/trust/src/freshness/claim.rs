use std::sync::Arc;

use sealstone_crypto::random;
use sealstone_platform::{Anchor, Error, ErrorKind, Result};

use super::{Heartbeat, Record};

/// A writer that commits all the time changes the anchor between most reads and swaps.
const CLAIM_ATTEMPTS: usize = 200;
/// A swap can be lost to one of our own that timed out, but only to one at a time.
const SWAP_ATTEMPTS: usize = 3;

/// A writer's hold on an anchor. It lasts until another writer takes its own.
pub struct Claim {
    anchor: Arc<dyn Anchor>,
    version: u64,
    pub record: Record,
}

impl Claim {
    /// Raises the generation, to beyond `seen_generation` too, and leaves the heartbeat as it is.
    pub fn take(anchor: &Arc<dyn Anchor>, seen_generation: u64) -> Result<Self> {
        let mut has_failed = false;
        for _ in 0..CLAIM_ATTEMPTS {
            let ((version, old), writer) = (Record::read(&**anchor)?, random()?);
            let generation = old.as_ref().map_or(0, |old| old.generation).max(seen_generation) + 1;
            let record = match old {
                Some(old) => Record { generation, writer, ..old },
                None => Record { enrolment: random()?, generation, writer, heartbeat: None },
            };
            match anchor.swap(version, &record.to_string()) {
                Ok(Some(version)) => return Ok(Self { anchor: anchor.clone(), version, record }),
                Err(error) if std::mem::replace(&mut has_failed, true) => return Err(error),
                _ => {}
            }
        }
        let message = format!(
            "another writer keeps changing the anchor {}; stop that writer first",
            anchor.location()
        );
        Err(Error::new(ErrorKind::Locked, message))
    }

    /// Anchors `heartbeat`. Success shows that the claim still held after the call began.
    pub fn publish(&mut self, heartbeat: Heartbeat) -> Result<()> {
        self.record.heartbeat = Some(heartbeat);
        let (value, mut failure) = (self.record.to_string(), None);
        for _ in 0..SWAP_ATTEMPTS {
            match self.anchor.swap(Some(self.version), &value) {
                Ok(Some(version)) => {
                    self.version = version;
                    return Ok(());
                }
                Err(error) if failure.is_some() => return Err(error),
                outcome => failure = failure.or(outcome.err()),
            }
            self.confirm()?;
        }
        Err(failure.unwrap_or_else(|| {
            let location = self.anchor.location();
            let message = format!("the anchor {location} refuses every swap; check its service");
            Error::new(ErrorKind::Unavailable, message)
        }))
    }

    /// Checks that the claim still holds.
    pub fn confirm(&mut self) -> Result<()> {
        let entry = self.anchor.read()?;
        let is_ours =
            |value: &str| Record::parse(value).is_some_and(|r| r.writer == self.record.writer);
        self.version = entry.filter(|e| is_ours(&e.value)).ok_or_else(|| self.lost())?.version;
        Ok(())
    }

    pub fn lost(&self) -> Error {
        let message = format!(
            "another writer has claimed the anchor {}, so this handle is fenced; close it, and \
             open the store again if that writer is gone",
            self.anchor.location()
        );
        Error::new(ErrorKind::Fenced, message)
    }
}

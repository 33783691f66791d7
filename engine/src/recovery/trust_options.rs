//! The options of an open that concern freshness and keys.

use std::sync::Arc;

use sealstone_crypto::Recipient;
use sealstone_platform::{Anchor, DataKeySource, Error, ErrorKind, Result};
use sealstone_trust::freshness::{Enrolment, Expectations, Heartbeat, Record, Reference};

use crate::keys::{FormatVersion, SecretClient};
use crate::options::{Durability, Options};

/// What an open relies on, beside the storage and the key.
#[derive(Clone, Default)]
pub(crate) struct TrustOptions {
    /// The heartbeats that the store must have reached.
    pub expected: Vec<Heartbeat>,
    pub anchor: Option<Arc<dyn Anchor>>,
    pub enrolment: Option<Enrolment>,
    /// Whether the store is a backup that is being restored, and so may be older than its anchor.
    pub is_restore: bool,
    pub data_keys: Option<Arc<dyn DataKeySource>>,
    pub secrets: Option<SecretClient>,
    pub recovery_keys: Vec<Recipient>,
}

impl TrustOptions {
    /// Checks `options`, and that these options agree with them.
    pub fn validate(&self, options: &Options) -> Result<()> {
        options.validate()?;

        let invalid = |message: &str| Err(Error::new(ErrorKind::InvalidInput, message));
        if let Some(number) = options.new_store_format
            && FormatVersion::from_number(number).is_none()
        {
            let latest = FormatVersion::LATEST.number();
            return invalid(&format!(
                "the option new_store_format is {number}; set it between 1 and {latest}"
            ));
        }
        if self.enrolment.is_some() && self.anchor.is_none() {
            return invalid("an enrolment needs an anchor; give one");
        }
        if self.enrolment.is_some() && options.read_only {
            return invalid("an enrolment needs a writable open; make one");
        }
        let anchors_commits =
            options.durability == Some(Durability::Anchored) && !options.read_only;
        if anchors_commits && self.anchor.is_none() {
            return invalid("the durability Anchored needs an anchor; give one, or choose Disk");
        }
        Ok(())
    }

    pub fn expectations(&self) -> Expectations<'_> {
        Expectations {
            heartbeats: &self.expected,
            anchor: self.anchor.as_ref(),
            enrolment: self.enrolment,
            is_restore: self.is_restore,
        }
    }

    /// See [`Expectations::read_record`].
    pub fn read_record(&self) -> Result<Option<Record>> {
        self.expectations().read_record()
    }

    /// See [`Expectations::all_heartbeats`].
    pub fn heartbeats<'a>(
        &'a self,
        anchored: Option<&'a Heartbeat>,
    ) -> impl Iterator<Item = (Reference, &'a Heartbeat)> {
        self.expectations().all_heartbeats(anchored)
    }
}

use std::fmt;

use hex::FromHex;
use sealstone_platform::{Anchor, Error, ErrorKind, Result};

use super::Heartbeat;

const PREFIX: &str = "sealstone1-anchor";
const NO_HEARTBEAT: &str = "-";

/// What an anchor holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// As in the store's manifest.
    pub enrolment: [u8; 16],
    pub generation: u64,
    /// Random for each claim, so that two openers never write the same record.
    pub writer: [u8; 16],
    /// `None` until a creation or enrolment has finished.
    pub heartbeat: Option<Heartbeat>,
}

impl Record {
    /// The anchor's version and record. Something else that is stored there is never overwritten.
    pub fn read(anchor: &dyn Anchor) -> Result<(Option<u64>, Option<Self>)> {
        let Some(entry) = anchor.read()? else { return Ok((None, None)) };
        match Self::parse(&entry.value) {
            None if super::is_newer(&entry.value) => {
                let message = format!(
                    "{} was written in a newer format; upgrade Sealstone",
                    anchor.location()
                );
                Err(Error::new(ErrorKind::UnsupportedVersion, message))
            }
            None if !entry.value.trim().is_empty() => {
                let message = format!(
                    "{} holds something that is not an anchor's record; check its name",
                    anchor.location()
                );
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
            record => Ok((Some(entry.version), record)),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split_whitespace();
        fields.next().filter(|prefix| *prefix == PREFIX)?;
        let record = Self {
            enrolment: FromHex::from_hex(fields.next()?).ok()?,
            generation: fields.next()?.parse().ok().filter(|number| *number < 1 << 61)?,
            writer: FromHex::from_hex(fields.next()?).ok()?,
            heartbeat: match fields.next()? {
                NO_HEARTBEAT => None,
                line => Some(line.parse().ok()?),
            },
        };
        fields.next().is_none().then_some(record)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [enrolment, writer] = [self.enrolment, self.writer].map(hex::encode);
        write!(f, "{PREFIX} {enrolment} {} {writer} ", self.generation)?;
        match &self.heartbeat {
            Some(heartbeat) => heartbeat.fmt(f),
            None => f.write_str(NO_HEARTBEAT),
        }
    }
}

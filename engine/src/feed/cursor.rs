//! A position in the change feed, and its one line of text.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use hex::FromHex;
use sealstone_crypto::Mac;
use sealstone_platform::{Error, ErrorKind, Result, StoreId};
use sealstone_trust::freshness::Lineage;

use crate::manifest::Epoch;
use crate::types::sequence::Sequence;

const PREFIX: &str = "sealfeed1";

/// A position in a store's change feed, between two commits. It stays valid across restarts.
///
/// It is one line of text and holds no secret. It names the store, an epoch and a sequence, and is
/// authenticated. So another store refuses it, and so does a copy that was rolled back or forked before it.
/// Two cursors for one position may differ in their epochs: compare their [sequences](Self::sequence).
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias("resume token", "offset", "LSN"))]
pub struct ChangeCursor {
    store: StoreId,
    epoch: u64,
    sequence: u64,
    mac: Mac,
}

/// A cursor whose MAC has not been computed yet.
#[derive(Clone)]
pub(crate) struct FeedPosition {
    pub store: StoreId,
    /// It has reached `sequence`.
    pub epoch: Arc<Epoch>,
    pub sequence: Sequence,
}

impl FeedPosition {
    pub fn cursor(&self) -> ChangeCursor {
        ChangeCursor::issue(self.store, &self.epoch, self.sequence)
    }
}

impl ChangeCursor {
    /// The last commit before this position.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Checks that the history up to this cursor is that of `store`, whose last commit is `last`.
    pub(crate) fn check(&self, store: StoreId, lineage: &Lineage, last: Sequence) -> Result<()> {
        let refuse = |kind, finding: &str| {
            let message =
                format!("the cursor {finding}; copy a snapshot, and follow from its cursor");
            Err(Error::new(kind, message))
        };
        if self.store != store {
            return refuse(ErrorKind::Rollback, "is of another store");
        }
        let Some(epoch) = lineage.get(self.epoch) else {
            if lineage.current().is_some_and(|current| self.epoch < current.number) {
                return refuse(
                    ErrorKind::Lagged,
                    "is from more epochs ago than the store remembers",
                );
            }
            return refuse(
                ErrorKind::Rollback,
                "is from a later epoch, so the store was rolled back",
            );
        };
        let sequence = Sequence(self.sequence);
        if Self::issue(store, epoch, sequence) != *self {
            return refuse(ErrorKind::Rollback, "was altered, or is from a fork of the store");
        }
        if sequence > lineage.end_of(self.epoch, last) {
            return refuse(ErrorKind::Rollback, "follows commits that the store has lost");
        }
        Ok(())
    }

    fn issue(store: StoreId, epoch: &Epoch, Sequence(sequence): Sequence) -> Self {
        let fields: [&[u8]; 3] = [&store.0, &epoch.number.to_le_bytes(), &sequence.to_le_bytes()];
        let mac = Mac::new("sealstone 2 change cursor", &epoch.secret, &fields);
        Self { store, epoch: epoch.number, sequence, mac }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix(PREFIX)?.strip_prefix(':')?.split(':');
        let cursor = Self {
            store: StoreId(FromHex::from_hex(fields.next()?).ok()?),
            epoch: fields.next()?.parse().ok()?,
            sequence: fields.next()?.parse().ok()?,
            mac: Mac::from_bytes(FromHex::from_hex(fields.next()?).ok()?),
        };
        fields.next().is_none().then_some(cursor)
    }
}

impl fmt::Display for ChangeCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mac = hex::encode(self.mac.as_bytes());
        write!(f, "{PREFIX}:{}:{}:{}:{mac}", self.store, self.epoch, self.sequence)
    }
}

impl FromStr for ChangeCursor {
    type Err = Error;

    /// Ignores surrounding white space and a byte order mark, as a saved file may have them.
    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.trim_start_matches('\u{feff}').trim()).ok_or_else(|| {
            let message = format!(
                "this is not a cursor; give the whole line, {PREFIX}:STORE:EPOCH:SEQUENCE:MAC"
            );
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

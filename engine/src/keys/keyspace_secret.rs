//! The secret of an erasable keyspace, as the manifest refers to it.

use sealstone_crypto::SecretKey;
use sealstone_platform::{Error, ErrorKind, Result, StoreId};

use super::external_key::ExternalKey;
use crate::types::codec::{Decoder, Malformed, Parsed, Sink};
use crate::types::keyspace::KeyspaceId;

#[derive(Clone)]
pub(crate) struct KeyspaceSecret {
    /// The store that the source files it under. A salvaged store keeps its original's.
    pub store: StoreId,
    pub reference: ExternalKey,
    /// A key in the same source that is never destroyed. A source that lacks it is the wrong one.
    pub probe: ExternalKey,
    pub state: SecretState,
}

/// The manifest records only whether it is `GivenUp` or `Erased`.
#[derive(Clone)]
pub(crate) enum SecretState {
    Fetched(SecretKey),
    /// It has not been asked for, because the store was opened without a source.
    NoSource,
    /// The source lacks the probe, or has another value for the secret.
    WrongSource,
    /// The right source does not have it.
    Destroyed,
    /// An open or a salvage has dropped the keyspace's data. That is no commit, so the feed has not shown it.
    GivenUp,
    /// A commit has erased the keyspace. If this process made it, handles may still have the `former` id.
    Erased {
        former: Option<KeyspaceId>,
    },
}

impl KeyspaceSecret {
    pub fn key(&self) -> Option<&SecretKey> {
        match &self.state {
            SecretState::Fetched(key) => Some(key),
            _ => None,
        }
    }

    /// The secret, or else why the keyspace cannot be used.
    pub fn require_key(&self) -> Result<&SecretKey> {
        let (kind, message) = match &self.state {
            SecretState::Fetched(key) => return Ok(key),
            SecretState::NoSource => return Err(no_secret_source()),
            SecretState::WrongSource => (
                ErrorKind::WrongKey,
                "the source of keyspace secrets is not the one that an erasable keyspace was created \
with, or has another value for its secret; open the store with the right source",
            ),
            SecretState::Destroyed | SecretState::GivenUp | SecretState::Erased { .. } => (
                ErrorKind::Erased,
                "the keyspace has been erased: its secret is gone, so nothing can read its data; \
                 drop the keyspace to use its name again",
            ),
        };
        Err(Error::new(kind, message))
    }

    /// Whether the data is known to be unreadable for good.
    pub fn is_gone(&self) -> bool {
        matches!(self.state, SecretState::Destroyed) || self.has_no_data()
    }

    /// Whether the keyspace's files have been dropped, so that the secret is never asked for again.
    pub fn has_no_data(&self) -> bool {
        matches!(self.state, SecretState::GivenUp | SecretState::Erased { .. })
    }

    pub fn is_erased(&self) -> bool {
        matches!(self.state, SecretState::Erased { .. })
    }

    pub fn was_erased_as(&self, id: KeyspaceId) -> bool {
        matches!(self.state, SecretState::Erased { former } if former == Some(id))
    }

    pub fn encode(&self, out: &mut impl Sink) {
        out.put(&self.store.0);
        self.reference.encode(out);
        self.probe.encode(out);
        out.put_byte(match self.state {
            SecretState::Erased { .. } => 1,
            SecretState::GivenUp => 2,
            _ => 0,
        });
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        let store = StoreId(*input.array()?);
        let reference = ExternalKey::decode(input)?;
        let probe = ExternalKey::decode(input)?;
        let state = match input.byte()? {
            0 => SecretState::NoSource,
            1 => SecretState::Erased { former: None },
            2 => SecretState::GivenUp,
            _ => return Err(Malformed("a keyspace's secret is in no known state")),
        };
        Ok(Self { store, reference, probe, state })
    }
}

pub(crate) fn no_secret_source() -> Error {
    let message = "an erasable keyspace needs its source of secrets, and none was given; open the \
                   store with keyspace_secrets";
    Error::new(ErrorKind::InvalidInput, message)
}

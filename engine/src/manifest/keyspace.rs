//! The manifest's record of a keyspace, which other engines call a column family.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::Result;

use crate::keys::{FormatVersion, KeyspaceSecret, SecretState};
use crate::options::{KeyspaceOptions, ValueSeparation};
use crate::types::codec::{Decoder, Malformed, Parsed, Sink};
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::MAX_KEYSPACE_NAME_BYTES;

/// The name of the keyspace that every store has, and that a [`Db`](crate::Db)'s own methods use.
#[doc(alias = "default column family")]
pub const DEFAULT_KEYSPACE: &str = "default";

pub(crate) type Keyspaces = BTreeMap<KeyspaceId, Arc<KeyspaceMeta>>;

/// What the manifest records of a keyspace.
#[derive(Clone)]
pub(crate) struct KeyspaceMeta {
    pub id: KeyspaceId,
    /// The name is as secret as the user's keys, so it never goes into an error or a log event.
    pub name: Arc<str>,
    pub options: KeyspaceOptions,
    /// It is there exactly if the keyspace is erasable.
    pub secret: Option<KeyspaceSecret>,
}

impl KeyspaceMeta {
    pub fn of_default(options: KeyspaceOptions) -> Arc<Self> {
        let name = DEFAULT_KEYSPACE.into();
        Arc::new(Self { id: KeyspaceId::DEFAULT, name, options, secret: None })
    }

    /// Its secret, if it is erasable and that is at hand.
    pub fn secret_key(&self) -> Option<&SecretKey> {
        self.secret.as_ref()?.key()
    }

    /// Fails if the keyspace is *locked*: it is erasable, and its secret is not at hand. A version then
    /// has it as an empty keyspace, so no handle to it may be made.
    pub fn check_unlocked(&self) -> Result<()> {
        if let Some(secret) = &self.secret {
            secret.require_key()?;
        }
        Ok(())
    }

    /// What stands in for this keyspace under `id`, once a commit has erased it.
    pub fn erased(&self, id: KeyspaceId) -> Self {
        Self { id, ..self.with_secret_state(SecretState::Erased { former: Some(self.id) }) }
    }

    pub(super) fn with_secret_state(&self, state: SecretState) -> Self {
        let secret = self.secret.clone().map(|secret| KeyspaceSecret { state, ..secret });
        Self { secret, ..self.clone() }
    }

    pub(super) fn encode(&self, out: &mut impl Sink, format: FormatVersion) {
        self.id.encode(out);
        out.put_string(self.name.as_bytes());
        encode_options(&self.options, out, format);
        assert_eq!(self.secret.is_some(), self.options.erasable);
        if let Some(secret) = &self.secret {
            secret.encode(out);
        }
    }

    pub(super) fn decode(input: &mut Decoder, format: FormatVersion) -> Parsed<Self> {
        let id = KeyspaceId::decode(input)?;
        let name = decode_name(input)?;
        let options = decode_options(input, format)?;
        let secret = options.erasable.then(|| KeyspaceSecret::decode(input)).transpose()?;
        Ok(Self { id, name, options, secret })
    }
}

pub(super) fn decode_name(input: &mut Decoder) -> Parsed<Arc<str>> {
    let name = str::from_utf8(input.string(MAX_KEYSPACE_NAME_BYTES)?);
    name.map(Arc::from).map_err(|_| Malformed("a keyspace's name is not UTF-8"))
}

/// The oldest format in which a keyspace can have `options`.
pub(crate) fn required_format(options: &KeyspaceOptions) -> FormatVersion {
    // Format 1 records neither `Automatic` nor `Off`, and they mean the same there.
    let has_threshold = matches!(options.value_separation, ValueSeparation::AtLeast(_));
    if has_threshold || options.default_ttl.is_some() || options.erasable {
        FormatVersion::V2
    } else {
        FormatVersion::V1
    }
}

pub(crate) fn encode_options(
    options: &KeyspaceOptions,
    out: &mut impl Sink,
    format: FormatVersion,
) {
    assert!(required_format(options) <= format, "a store's format is raised before it is needed");
    options.encode_format_1_fields(out);
    if format >= FormatVersion::V2 {
        options.encode_format_2_fields(out);
    }
}

pub(crate) fn decode_options(
    input: &mut Decoder,
    format: FormatVersion,
) -> Parsed<KeyspaceOptions> {
    let options = KeyspaceOptions::decode_format_1_fields(input)?;
    if format >= FormatVersion::V2 { options.decode_format_2_fields(input) } else { Ok(options) }
}

//! The manifest's record of a keyspace, which other engines call a column family.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::keys::FormatVersion;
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
}

impl KeyspaceMeta {
    pub fn of_default(options: KeyspaceOptions) -> Arc<Self> {
        Arc::new(Self { id: KeyspaceId::DEFAULT, name: DEFAULT_KEYSPACE.into(), options })
    }

    pub(super) fn encode(&self, out: &mut impl Sink, format: FormatVersion) {
        self.id.encode(out);
        out.put_string(self.name.as_bytes());
        encode_options(&self.options, out, format);
    }

    pub(super) fn decode(input: &mut Decoder, format: FormatVersion) -> Parsed<Self> {
        let id = KeyspaceId::decode(input)?;
        let name = str::from_utf8(input.string(MAX_KEYSPACE_NAME_BYTES)?);
        let name = name.map_err(|_| Malformed("a keyspace's name is not UTF-8"))?.into();
        let options = decode_options(input, format)?;
        Ok(Self { id, name, options })
    }
}

/// The oldest format in which a keyspace can have `options`.
pub(crate) fn required_format(options: &KeyspaceOptions) -> FormatVersion {
    match options.value_separation {
        // Format 1 records neither, and they mean the same there.
        ValueSeparation::Automatic | ValueSeparation::Off => FormatVersion::V1,
        ValueSeparation::AtLeast(_) => FormatVersion::V2,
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
        options.value_separation.encode(out);
    }
}

pub(crate) fn decode_options(
    input: &mut Decoder,
    format: FormatVersion,
) -> Parsed<KeyspaceOptions> {
    let mut options = KeyspaceOptions::decode_format_1_fields(input)?;
    if format >= FormatVersion::V2 {
        options.value_separation = ValueSeparation::decode(input)?;
    }
    Ok(options)
}

//! The option that keeps a keyspace's large values out of its tables.

use sealstone_platform::Result;

use super::validation::{UNKNOWN_OPTION, check_range};
use crate::types::codec::{Decoder, Parsed, Sink, ensure};
use crate::types::limits::MAX_VALUE_BYTES;

/// From this size on, a value would fill a block of the default size by itself.
const AUTOMATIC_THRESHOLD_BYTES: usize = 4 << 10;
/// A smaller value takes less space than the pointer to it and its seal.
const MIN_THRESHOLD_BYTES: usize = 64;

/// Which values are kept in value files, apart from their keys.
///
/// A table then holds only a pointer to the value, so compaction does not rewrite it. That saves
/// most of the writing when values are large. A read of such a value costs one more read of the
/// storage. The space of overwritten and deleted values is reclaimed in the background.
///
/// ```
/// # use sealstone::{Db, KeyspaceOptions, MemoryStorage, RootKey, ValueSeparation};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let options = KeyspaceOptions::new().value_separation(ValueSeparation::AtLeast(1024));
/// let images = db.keyspace_with("images", options)?;
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("BlobDB", "blob files", "key-value separation", "min_blob_size", "WiscKey"))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueSeparation {
    /// Values of at least 4 KiB. It separates none in a store of
    /// [format 1](crate::Db::format_version), and none in a FIFO keyspace, which rarely rewrites.
    #[default]
    Automatic,
    /// None.
    Off,
    /// Values of at least this many bytes, counted before compression. The threshold is from 64 to
    /// [`MAX_VALUE_BYTES`]. Choosing this [raises a store's format](crate::Db::upgrade_format) to 2.
    AtLeast(usize),
}

impl ValueSeparation {
    /// The size of the smallest value that is separated, in a store whose format allows it.
    pub(super) fn threshold_bytes(self, is_fifo: bool) -> Option<usize> {
        match self {
            Self::Automatic if is_fifo => None,
            Self::Automatic => Some(AUTOMATIC_THRESHOLD_BYTES),
            Self::Off => None,
            Self::AtLeast(bytes) => Some(bytes),
        }
    }

    pub(super) fn check_range(self) -> Result<()> {
        let Self::AtLeast(bytes) = self else { return Ok(()) };
        check_range("value_separation", bytes, MIN_THRESHOLD_BYTES as u64..=MAX_VALUE_BYTES as u64)
    }

    pub(crate) fn encode(self, out: &mut impl Sink) {
        match self {
            Self::Automatic => out.put_byte(0),
            Self::Off => out.put_byte(1),
            Self::AtLeast(bytes) => {
                out.put_byte(2);
                out.put_varint(bytes as u64);
            }
        }
    }

    pub(crate) fn decode(input: &mut Decoder) -> Parsed<Self> {
        let separation = match input.byte()? {
            0 => Self::Automatic,
            1 => Self::Off,
            2 => Self::AtLeast(input.size(MAX_VALUE_BYTES)?),
            _ => return Err(UNKNOWN_OPTION),
        };
        ensure(separation.check_range().is_ok(), "an option is out of range")?;
        Ok(separation)
    }
}

//! The options of one keyspace, which the manifest stores.

use std::time::Duration;

use sealstone_platform::Result;

use super::layout::{Compression, Layout, Sealing};
use super::validation::{BLOCK_BYTES, UNKNOWN_OPTION, check_range, invalid_option};
use super::value_separation::ValueSeparation;
use crate::types::codec::{Decoder, Parsed, Sink, ensure};

/// A hundred years.
const MAX_DEFAULT_TTL: Duration = Duration::from_secs(36_525 * 24 * 3600);

/// The options of one keyspace, which other engines call a column family.
///
/// The store remembers them. A change applies to the tables that are written afterwards, so
/// existing data takes the new form as it is compacted.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// use sealstone::{Compression, KeyspaceOptions, Sealing};
///
/// let options = KeyspaceOptions::new().sealing(Sealing::PerBlock).compression(Compression::Lz4);
/// let articles = db.keyspace_with("articles", options)?;
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias = "ColumnFamilyOptions", alias = "column family options")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "options do nothing until they are given to a store"]
pub struct KeyspaceOptions {
    /// Whether each value or each block is encrypted as one unit.
    pub sealing: Sealing,
    /// How data is compressed before it is encrypted.
    pub compression: Compression,
    /// How tables are merged or dropped.
    pub compaction: CompactionStyle,
    /// The size of data blocks in bytes. `None` uses
    /// [`Builder::block_size`](crate::Builder::block_size).
    pub block_size: Option<usize>,
    /// Whether its tables have Merkle trees, so that it can give [proofs](crate::SignedDigest).
    pub proofs: bool,
    /// Which values are kept apart from their keys, so that compaction does not rewrite them.
    pub value_separation: ValueSeparation,
    /// The time to live of each entry that is written without an [`Expiry`](crate::Expiry) of its own.
    pub default_ttl: Option<Duration>,
    /// Whether it has a secret of its own, by which it can be [erased](crate::Db::erase_keyspace).
    pub erasable: bool,
}

/// How a keyspace's tables are merged or dropped.
#[doc(alias = "compaction strategy", alias = "DBCompactionStyle")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompactionStyle {
    /// Keeps few sorted runs. This gives the fastest reads and takes the least space.
    #[doc(alias = "Leveled", alias = "Level")]
    #[default]
    Levelled,
    /// Merges sorted runs of similar size. This writes less, but reads are slower and the tables
    /// can take up to three times the space.
    #[doc(alias = "Universal", alias = "size-tiered")]
    Tiered,
    /// **Deletes** the oldest writes once the tables exceed a size, even those that a snapshot can
    /// see. This suits logs and caches. Only a new keyspace can take this style.
    Fifo {
        /// The limit on the total size of the tables, at least 1 KiB. The tables of the newest
        /// flush always stay, even if they exceed it.
        max_bytes: u64,
    },
}

impl KeyspaceOptions {
    /// The defaults: per-value sealing, no compression, levelled compaction, no proofs, and
    /// automatic value separation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether each value or each block is encrypted as one unit.
    pub fn sealing(self, sealing: Sealing) -> Self {
        Self { sealing, ..self }
    }

    /// Sets how data is compressed before it is encrypted.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Sets how tables are merged or dropped.
    #[doc(alias = "compaction_style")]
    pub fn compaction(self, compaction: CompactionStyle) -> Self {
        Self { compaction, ..self }
    }

    /// Sets the size of data blocks before compression, from 64 bytes to 1 MiB.
    pub fn block_size(self, bytes: usize) -> Self {
        Self { block_size: Some(bytes), ..self }
    }

    /// Sets whether the keyspace can give [proofs](crate::SignedDigest). If it already holds
    /// data, call [`Db::compact`](crate::Db::compact) before asking for its first digest.
    #[doc(alias = "Merkle tree")]
    pub fn proofs(self, proofs: bool) -> Self {
        Self { proofs, ..self }
    }

    /// Sets which values are kept apart from their keys.
    #[doc(alias("min_blob_size", "enable_blob_files", "with_kv_separation"))]
    pub fn value_separation(self, value_separation: ValueSeparation) -> Self {
        Self { value_separation, ..self }
    }

    /// Sets the time to live of the entries that are written from now on without an
    /// [`Expiry`](crate::Expiry) of their own. It is from 1 ms to 100 years, or `None` for no limit.
    /// Setting one [raises a store's format](crate::Db::upgrade_format) to 2.
    pub fn default_ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self { default_ttl: ttl.into(), ..self }
    }

    /// Sets whether the keyspace can be [erased](crate::Db::erase_keyspace). This is fixed when it is
    /// created, and the default keyspace cannot be erasable. It needs
    /// [`Builder::keyspace_secrets`](crate::Builder::keyspace_secrets), and
    /// [raises a store's format](crate::Db::upgrade_format) to 2.
    #[doc(alias("crypto-shredding"))]
    pub fn erasable(self, erasable: bool) -> Self {
        Self { erasable, ..self }
    }

    /// The size of the smallest value that is separated, in a store whose format allows it.
    pub(crate) fn separation_threshold(&self) -> Option<usize> {
        self.value_separation.threshold_bytes(self.is_fifo())
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { sealing: self.sealing, compression: self.compression, proofs: self.proofs }
    }

    pub(crate) fn is_fifo(&self) -> bool {
        matches!(self.compaction, CompactionStyle::Fifo { .. })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.compression.check_available()?;
        self.check_ranges()
    }

    /// The checks that hold in every build, whatever its features.
    fn check_ranges(&self) -> Result<()> {
        if let CompactionStyle::Fifo { max_bytes } = self.compaction
            && max_bytes < 1024
        {
            return Err(invalid_option(&format!(
                "max_bytes is {max_bytes}; set it to at least 1024"
            )));
        }
        if self.proofs && self.is_fifo() {
            return Err(invalid_option(
                "proofs cannot go with Fifo, whose deletions are not commits; change one of them",
            ));
        }
        if let Some(bytes) = self.block_size {
            check_range("block_size", bytes, BLOCK_BYTES)?;
        }
        let allowed_ttls = Duration::from_millis(1)..=MAX_DEFAULT_TTL;
        if self.default_ttl.is_some_and(|ttl| !allowed_ttls.contains(&ttl)) {
            return Err(invalid_option(
                "default_ttl is out of range; set it between 1 ms and 100 years",
            ));
        }
        self.value_separation.check_range()
    }

    /// Refuses a change to FIFO. Levels do not keep their data in order of age, so FIFO would drop
    /// all of it at once. Nor can files that exist be put under a secret, or be freed from one.
    pub(crate) fn check_change_from(&self, old: &Self) -> Result<()> {
        if self.erasable != old.erasable {
            return Err(invalid_option(&format!(
                "erasable cannot change, and new options replace all the old ones; add erasable({}) \
                 to them, or copy the data into a new keyspace",
                old.erasable
            )));
        }
        if self.is_fifo() && !old.is_fifo() {
            return Err(invalid_option(
                "compaction cannot change to Fifo, which would delete the keyspace's data; copy \
                 that into a new keyspace instead",
            ));
        }
        Ok(())
    }

    /// The manifest adds the fields of later formats.
    pub(crate) fn encode_format_1_fields(&self, out: &mut impl Sink) {
        self.layout().encode(out);
        out.put_varint(self.block_size.unwrap_or(0) as u64);
        match self.compaction {
            CompactionStyle::Levelled => out.put_byte(0),
            CompactionStyle::Tiered => out.put_byte(1),
            CompactionStyle::Fifo { max_bytes } => {
                out.put_byte(2);
                out.put_varint(max_bytes);
            }
        }
    }

    pub(crate) fn decode_format_1_fields(input: &mut Decoder) -> Parsed<Self> {
        let Layout { sealing, compression, proofs } = Layout::decode(input)?;
        let block_size = Some(input.size(usize::MAX)?).filter(|bytes| *bytes > 0);
        let compaction = match input.byte()? {
            0 => CompactionStyle::Levelled,
            1 => CompactionStyle::Tiered,
            2 => CompactionStyle::Fifo { max_bytes: input.varint()? },
            _ => return Err(UNKNOWN_OPTION),
        };
        let options = Self { sealing, compression, compaction, block_size, proofs, ..Self::new() };
        options.checked()
    }

    pub(crate) fn encode_format_2_fields(&self, out: &mut impl Sink) {
        self.value_separation.encode(out);
        out.put_varint(self.default_ttl.unwrap_or_default().as_nanos() as u64);
        out.put_byte(self.erasable.into());
    }

    pub(crate) fn decode_format_2_fields(mut self, input: &mut Decoder) -> Parsed<Self> {
        self.value_separation = ValueSeparation::decode(input)?;
        self.default_ttl = Some(Duration::from_nanos(input.varint()?)).filter(|ttl| !ttl.is_zero());
        self.erasable = input.size(1)? == 1;
        self.checked()
    }

    fn checked(self) -> Parsed<Self> {
        ensure(self.check_ranges().is_ok(), "an option is out of range")?;
        Ok(self)
    }
}

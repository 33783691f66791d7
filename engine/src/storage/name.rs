//! The ids, kinds and names of a store's files.

use std::fmt;

use crate::types::codec::{Decoder, Malformed, Parsed, Sink, ensure};

/// A file's identity within its store. Later files have greater ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId {
    /// The fencing token of the writer that made the file, from its anchor or its shared storage.
    /// It is 0 in a store that has had neither.
    pub generation: u64,
    pub number: u64,
}

impl FileId {
    /// Both parts of a valid id are below this, so that adding to one cannot overflow.
    pub const LIMIT: u64 = 1 << 62;

    fn is_in_range(self) -> bool {
        self.generation.max(self.number) < Self::LIMIT
    }

    pub fn encode(self, out: &mut impl Sink) {
        out.put(&self.generation.to_le_bytes());
        out.put(&self.number.to_le_bytes());
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        let id = Self { generation: input.u64()?, number: input.u64()? };
        ensure(id.is_in_range(), "a file id is out of range")?;
        Ok(id)
    }
}

/// The kinds of file in a store. The number is stored in the file's header.
///
/// # Adding a kind
///
/// 1. Add the variant here and to [`Self::ALL`]. It needs a new format version: see `manifest`.
/// 2. Give the manifest's state a field for the records, with changes that add and remove one, and
///    put those into its snapshot. Removing a record must queue its key for retirement.
/// 3. List the field in `manifest/live_files.rs`, under a new variant of `FileRecord`. Fetching
///    keys and deleting orphans follow from that list.
/// 4. Follow the compiler to the other matches on `FileKind` and `FileRecord`, which have no wildcard
///    arms: backup, restore and salvage (`backup/`), the checks of an open (`recovery/open.rs`),
///    replicas (`replica/`), and `verify` and re-encryption (`store/`).
/// 5. The compiler cannot point at these steps. Hold each file's `FileGuard` in the version, so that a
///    backup pins it, and mark it obsolete with the edit that drops it (`version/set/edits.rs`). Let
///    `max_data_key_age` find the file (`scheduler/upkeep.rs`). Check that this build can read it
///    (`recovery/options.rs`). Tell the S3 storage whether the new extension is a table or a log
///    (`crates/cloud/src/s3/storage.rs`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileKind {
    Manifest = 1,
    Wal = 2,
    Table = 3,
    /// A value file, from format 2 on.
    Values = 4,
    /// A copy of a WAL that is retained for the change feed, from format 2 on.
    Changes = 5,
}

impl FileKind {
    pub const ALL: [Self; 5] =
        [Self::Manifest, Self::Wal, Self::Table, Self::Values, Self::Changes];

    /// Whether the file is a series of appended records, and is read from front to back. Any other
    /// file is written whole, and is read in small pieces for as long as it is live.
    pub fn is_log(self) -> bool {
        match self {
            Self::Manifest | Self::Wal | Self::Changes => true,
            Self::Table | Self::Values => false,
        }
    }

    /// Whether the file is sealed under a data key of its own, and not under the store key.
    pub fn has_data_key(self) -> bool {
        match self {
            Self::Manifest => false,
            Self::Wal | Self::Table | Self::Values | Self::Changes => true,
        }
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        let number = input.byte()?;
        let kind = Self::ALL.into_iter().find(|kind| *kind as u8 == number);
        kind.ok_or(Malformed("the file is of no known kind"))
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Manifest => "manifest",
            Self::Wal => "wal",
            Self::Table => "table",
            Self::Values => "values",
            Self::Changes => "changes",
        }
    }
}

/// A name such as `000000-000000000042.table`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub id: FileId,
    pub kind: FileKind,
}

impl FileName {
    /// Accepts only the exact spelling that `Display` gives.
    pub fn parse(text: &str) -> Option<Self> {
        let (generation, rest) = text.split_once('-')?;
        let (number, extension) = rest.split_once('.')?;
        let id = FileId { generation: generation.parse().ok()?, number: number.parse().ok()? };
        let kind = FileKind::ALL.into_iter().find(|kind| kind.extension() == extension)?;

        let name = Self { id, kind };
        (id.is_in_range() && name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:06}-{:012}.{}", self.id.generation, self.id.number, self.kind.extension())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_spelling_is_a_store_file() {
        let name = FileName { id: FileId { generation: 0, number: 42 }, kind: FileKind::Table };
        assert_eq!(FileName::parse("000000-000000000042.table"), Some(name));
        for foreign in [
            "0-42.table",
            "000000-000000000042.table.bak",
            "+00000-000000000042.wal",
            "000000-18446744073709551615.wal",
            "000042.sst",
            "",
        ] {
            assert_eq!(FileName::parse(foreign), None, "{foreign}");
        }
    }
}

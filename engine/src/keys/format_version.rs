//! The version of a file's format.
//!
//! Each file has a version of its own, which is in its header and so is an input to its key. A
//! store's format is the version of its manifest. The `manifest` module says how to add a version.

use crate::types::codec::{Decoder, Malformed, Parsed, Sink, ensure};

/// A format version that this build can read. Later versions compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FormatVersion(u8);

impl FormatVersion {
    pub const V1: Self = Self(1);
    /// Adds value files, blocks of range tombstones, commits in the manifest that need no flush, deadlines,
    /// the change feed and erasable keyspaces.
    pub const V2: Self = Self(2);

    /// The default for a new store. An existing store keeps the format that it has.
    pub const LATEST: Self = Self::V2;

    const SUPPORTED: &[Self] = &[Self::V1, Self::V2];

    /// Returns `None` if this build cannot read that version.
    pub fn from_number(number: u16) -> Option<Self> {
        Self::SUPPORTED.iter().copied().find(|version| u16::from(version.0) == number)
    }

    pub fn number(self) -> u8 {
        self.0
    }

    /// Writes a file's version into its record, in a store of `store_format`.
    ///
    /// # Panics
    /// If the file is newer than the store. Such a record could never be read back.
    pub(super) fn encode_in_record(self, out: &mut impl Sink, store_format: Self) {
        assert!(self <= store_format, "a store's format is raised before it gets a newer file");
        if store_format.records_have_version() {
            out.put_byte(self.0);
        }
    }

    /// Reads a file's version from its record, in a store of `store_format`.
    pub(super) fn decode_in_record(input: &mut Decoder, store_format: Self) -> Parsed<Self> {
        if !store_format.records_have_version() {
            return Ok(Self::V1);
        }
        let number = input.byte()?;
        ensure(number <= store_format.0, "a file's format is newer than its manifest's")?;
        Self::from_number(number.into()).ok_or(Malformed("a file's format version is unknown"))
    }

    /// A format 1 store has only format 1 files, so its records leave the version out.
    fn records_have_version(self) -> bool {
        self > Self::V1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_newer_than_its_manifest_is_refused() {
        let decode = |byte| {
            let version =
                FormatVersion::decode_in_record(&mut Decoder::new(&[byte]), FormatVersion::V2);
            version.map_err(|Malformed(finding)| finding)
        };
        assert_eq!(decode(1), Ok(FormatVersion::V1));
        assert_eq!(decode(2), Ok(FormatVersion::V2));
        assert_eq!(decode(3), Err("a file's format is newer than its manifest's"));
        assert_eq!(decode(0), Err("a file's format version is unknown"));
    }

    #[test]
    #[should_panic = "a store's format is raised before"]
    fn a_record_newer_than_its_manifest_is_never_written() {
        FormatVersion::V2.encode_in_record(&mut Vec::new(), FormatVersion::V1);
    }

    #[test]
    fn a_record_of_format_1_has_no_version_byte() {
        let mut record = Vec::new();
        FormatVersion::V1.encode_in_record(&mut record, FormatVersion::V1);
        assert!(record.is_empty());
    }
}

//! The options that decide how a table's bytes are laid out.

use sealstone_platform::Result;

use super::validation::{UNKNOWN_OPTION, invalid_option};
use crate::types::codec::{Decoder, Parsed, Sink};

/// How much of a table is encrypted and authenticated ("sealed") as one unit. Both modes give the
/// same protection.
#[doc(alias = "encryption granularity")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sealing {
    /// Each value is a unit, and so are the keys of each block. A point read decrypts only the
    /// value that it wants.
    #[default]
    PerValue,
    /// Each block is a unit, with its keys and values together. This suits scans, small values and
    /// compression.
    PerBlock,
}

/// How a block or a value is compressed before it is encrypted.
///
/// The host can see how well data has compressed. If it can also get data of its choice stored next
/// to a secret, it may be able to work the secret out, as in the CRIME attack on TLS.
#[doc(alias = "CompressionType")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    #[default]
    None,
    /// LZ4, which is the faster of the two.
    Lz4,
    /// Zstandard at level 3, which gives smaller tables. It needs the feature `zstd`.
    #[doc(alias = "Zstandard")]
    Zstd,
}

/// The options that a table was written with, which its reader must know.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Layout {
    pub sealing: Sealing,
    pub compression: Compression,
    pub proofs: bool,
}

impl Compression {
    pub(crate) fn check_available(self) -> Result<()> {
        if self == Self::Zstd && !cfg!(feature = "zstd") {
            return Err(invalid_option(
                "compression is Zstd, which this build lacks; enable Sealstone's feature `zstd`",
            ));
        }
        Ok(())
    }

    pub(crate) fn encode(self, out: &mut impl Sink) {
        out.put_byte(self as u8);
    }

    pub(crate) fn decode(input: &mut Decoder) -> Parsed<Self> {
        match input.byte()? {
            0 => Ok(Self::None),
            1 => Ok(Self::Lz4),
            2 => Ok(Self::Zstd),
            _ => Err(UNKNOWN_OPTION),
        }
    }
}

impl Layout {
    pub fn encode(self, out: &mut impl Sink) {
        out.put_byte(self.sealing as u8);
        self.compression.encode(out);
        out.put_byte(self.proofs.into());
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        let sealing = match input.byte()? {
            0 => Sealing::PerValue,
            1 => Sealing::PerBlock,
            _ => return Err(UNKNOWN_OPTION),
        };
        let compression = Compression::decode(input)?;
        let proofs = match input.byte()? {
            0 => false,
            1 => true,
            _ => return Err(UNKNOWN_OPTION),
        };
        Ok(Self { sealing, compression, proofs })
    }
}

//! The manifest's record of the key of one table or WAL.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealstone_crypto::{Mac, Opener, Salt, SecretKey, derive};
use sealstone_platform::{DataKeyId, Result, StoreId};
use sealstone_prover::Salts;

use super::external_key::ExternalKey;
use super::format_version::FormatVersion;
use super::header::{FileHeader, HEADER_BYTES, decode_suite};
use crate::storage::{FileId, FileKind, FileLabel, FileName, InputFile};
use crate::types::codec::{Decoder, Malformed, Parsed, Sink};

/// Far beyond any real date, and within what every system's clock type holds.
pub(super) const MAX_ISSUED_SECONDS: u64 = 1 << 36;

/// The tags of the forms of [`Dek`] in a record.
const EMBEDDED: u8 = 0;
const EXTERNAL: u8 = 1;
const SEALED: u8 = 2;

/// All that is needed to decrypt one table or WAL.
#[derive(Clone)]
pub(crate) struct FileKey {
    pub header: FileHeader,
    pub(super) dek: Dek,
    pub(super) salt: Salt,
    /// Unix time by the host's clock, so no protection rests on it.
    pub(super) issued_seconds: u64,
}

/// A file's data encryption key.
#[derive(Clone)]
pub(super) enum Dek {
    /// The manifest holds the key itself.
    Embedded(SecretKey),
    /// A data key source keeps the key, and the manifest holds only `check`.
    External { check: Mac, fetched: Option<SecretKey> },
    /// The manifest holds the key under a keyspace's secret, which is not at hand.
    Sealed,
}

impl FileKey {
    /// A random number that tells this file from others.
    #[inline]
    pub fn cache_id(&self) -> u64 {
        u64::from_le_bytes(*self.salt.first_chunk().expect("a salt is longer"))
    }

    pub fn name(&self) -> FileName {
        self.header.name
    }

    pub fn issued(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.issued_seconds)
    }

    /// True only if the key is surely older, given that its time of issue is rounded down.
    pub fn is_older_than(&self, cutoff: SystemTime) -> bool {
        self.issued() + Duration::from_secs(1) <= cutoff
    }

    /// The DEK, or `None` if it is external and has not been fetched.
    pub fn secret(&self) -> Option<&SecretKey> {
        match &self.dek {
            Dek::Embedded(dek) => Some(dek),
            Dek::External { fetched, .. } => fetched.as_ref(),
            Dek::Sealed => None,
        }
    }

    /// The reference to the DEK in the data key source, or `None` if the manifest holds the DEK.
    pub fn external_key(&self) -> Option<ExternalKey> {
        let Dek::External { check, .. } = self.dek else { return None };
        Some(ExternalKey { id: self.header.dek_id, check })
    }

    /// The id of the DEK, if it is external.
    pub fn external_key_id(&self) -> Option<DataKeyId> {
        self.external_key().map(|external| external.id)
    }

    /// Sets an external DEK to what was fetched for it. An embedded DEK stays as it is.
    pub fn set_fetched_dek(&mut self, dek: Option<SecretKey>) {
        if let Dek::External { fetched, .. } = &mut self.dek {
            *fetched = dek;
        }
    }

    /// Turns an external DEK that has been fetched into one that the next manifest holds itself.
    pub fn embed_dek(&mut self) {
        if let Dek::External { fetched: Some(dek), .. } = &self.dek {
            self.dek = Dek::Embedded(dek.clone());
        }
    }

    /// A copy with a check value in place of the DEK, for someone who gets the DEK another way.
    pub fn without_dek(&self) -> Self {
        let check = match &self.dek {
            Dek::Embedded(dek) => ExternalKey::of(self.header.dek_id, dek).check,
            Dek::External { check, .. } => *check,
            Dek::Sealed => return self.clone(),
        };
        Self { dek: Dek::External { check, fetched: None }, ..self.clone() }
    }

    /// Whether the key is under a keyspace's secret that is not at hand, so that it cannot be replaced.
    pub fn is_concealed(&self) -> bool {
        matches!(self.dek, Dek::Sealed)
    }

    /// A copy that tells the file's name and age, and has nothing of its key.
    pub fn concealed(&self) -> Self {
        Self { dek: Dek::Sealed, salt: Salt::default(), ..*self }
    }

    /// A copy with the salt of `written`. A compaction worker draws its own salt for each output.
    pub fn with_salt_of(&self, written: &Self) -> Self {
        Self { salt: written.salt, ..self.clone() }
    }

    /// Checks that `file` begins with the header that the manifest records, and returns its opener.
    /// Nothing in the file's own header is used.
    pub fn checked_opener(&self, file: &InputFile) -> Result<Opener> {
        let mut found = [0; HEADER_BYTES];
        file.read(0, &mut found)?;
        if self.header.encode() != found {
            return Err(file.label.tampered("its header differs from the manifest's record"));
        }
        self.opener(&file.label)
    }

    /// What decrypts and authenticates the file's units.
    pub fn opener(&self, label: &FileLabel) -> Result<Opener> {
        let dek = self.require_dek(label)?;
        Ok(Opener::new(dek, self.header.suite, &self.header.encode(), &self.salt))
    }

    /// The source of the salts in the leaves of a table's Merkle tree.
    pub fn leaf_salts(&self, label: &FileLabel) -> Result<Salts> {
        let dek = self.require_dek(label)?;
        Ok(Salts(derive("sealstone 1 leaf salts", dek, &[&self.salt])))
    }

    /// This fails only in a salvage. An open refuses a store whose keys it cannot all fetch.
    fn require_dek(&self, label: &FileLabel) -> Result<&SecretKey> {
        self.secret().ok_or_else(|| label.tampered("its data key is gone"))
    }

    /// Writes the record for a store of `store_format`, which must not be older than the file.
    pub fn encode(&self, out: &mut impl Sink, store_format: FormatVersion) {
        self.header.format.encode_in_record(out, store_format);
        self.header.name.id.encode(out);
        out.put_byte(self.header.suite.id());
        out.put(&self.header.dek_id.0);
        self.dek.encode(out);
        out.put(&self.salt);
        out.put_varint(self.issued_seconds);
    }

    /// Reads a record. It holds neither the store's id nor the file's kind, so the caller gives
    /// them.
    pub fn decode(
        input: &mut Decoder,
        store: StoreId,
        store_format: FormatVersion,
        kind: FileKind,
    ) -> Parsed<Self> {
        let format = FormatVersion::decode_in_record(input, store_format)?;
        let name = FileName { id: FileId::decode(input)?, kind };
        let suite = decode_suite(input)?;
        let dek_id = DataKeyId(*input.array()?);
        let header = FileHeader { format, store, name, suite, dek_id };

        let dek = Dek::decode(input, store_format)?;
        let salt = *input.array()?;
        let issued_seconds = input.varint()?.min(MAX_ISSUED_SECONDS);
        Ok(Self { header, dek, salt, issued_seconds })
    }
}

impl Dek {
    fn encode(&self, out: &mut impl Sink) {
        match self {
            Self::Embedded(dek) => {
                out.put_byte(EMBEDDED);
                out.put(dek.expose());
            }
            Self::External { check, .. } => {
                out.put_byte(EXTERNAL);
                out.put(check.as_bytes());
            }
            Self::Sealed => out.put_byte(SEALED),
        }
    }

    fn decode(input: &mut Decoder, store_format: FormatVersion) -> Parsed<Self> {
        match input.byte()? {
            EMBEDDED => Ok(Self::Embedded(SecretKey::from_bytes(input.array()?))),
            EXTERNAL => {
                Ok(Self::External { check: Mac::from_bytes(*input.array()?), fetched: None })
            }
            SEALED if store_format >= FormatVersion::V2 => Ok(Self::Sealed),
            _ => Err(Malformed("a data key is kept in no known way")),
        }
    }
}

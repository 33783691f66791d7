//! The record of an erasable keyspace's table or value file, which is sealed under the keyspace's secret.
//!
//! That hides the file's key, its bounds and its Merkle roots from whoever has only the store key. The
//! writer seals each such record as it writes it. A reader keeps it sealed until it has the secret.

use sealstone_crypto::{SecretKey, open_message, seal_message};
use sealstone_platform::Result;
use zeroize::Zeroizing;

use crate::keys::{FileKey, FormatVersion, StoreId};
use crate::storage::FileKind;
use crate::types::codec::{Decoder, Malformed, Parsed, Sink, ensure};
use crate::types::keyspace::KeyspaceId;

const CONTEXT: &[u8] = b"keyspace file record";

pub(crate) struct SealedFile {
    pub keyspace: KeyspaceId,
    /// It names the file, and has no key.
    pub key: FileKey,
    pub file_bytes: u64,
    /// The change that adds the file.
    record: Vec<u8>,
}

impl SealedFile {
    pub(super) fn seal(
        keyspace: KeyspaceId,
        key: &FileKey,
        file_bytes: u64,
        secret: &SecretKey,
        change: &[u8],
    ) -> Result<Self> {
        let record = seal_message(secret, CONTEXT, &key.header.encode(), change)?;
        Ok(Self { keyspace, key: key.concealed(), file_bytes, record })
    }

    pub(super) fn open(&self, secret: &SecretKey) -> Parsed<Zeroizing<Vec<u8>>> {
        open_message(secret, CONTEXT, &self.key.header.encode(), &self.record)
            .ok_or(Malformed("a file's record lacks its keyspace's seal"))
    }

    pub(super) fn encode(&self, out: &mut impl Sink, format: FormatVersion) {
        self.keyspace.encode(out);
        out.put_byte(self.key.name().kind as u8);
        self.key.encode(out, format);
        out.put_varint(self.file_bytes);
        out.put_string(&self.record);
    }

    pub(super) fn decode(
        input: &mut Decoder,
        store: StoreId,
        format: FormatVersion,
    ) -> Parsed<Self> {
        let keyspace = KeyspaceId::decode(input)?;
        let kind = FileKind::decode(input)?;
        ensure(!kind.is_log(), "a sealed record is of a log")?;
        let key = FileKey::decode(input, store, format, kind)?.concealed();
        let file_bytes = input.varint()?;
        let record = input.string(usize::MAX)?.to_vec();
        Ok(Self { keyspace, key, file_bytes, record })
    }
}

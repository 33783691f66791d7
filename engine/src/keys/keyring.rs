//! Gives each new file its name, its format version and its own key.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use sealstone_crypto::{Sealer, SecretKey, Suite, random};
use sealstone_platform::{DataKeyId, Error, ErrorKind, Result, StoreId};

use super::data_key_client::DataKeyClient;
use super::external_key::ExternalKey;
use super::file_key::{Dek, FileKey, MAX_ISSUED_SECONDS};
use super::format_version::FormatVersion;
use super::header::{FileHeader, HEADER_BYTES};
use crate::options::KeyspaceOptions;
use crate::storage::{FileId, FileKind, FileName};
use crate::sync::Lock;

/// Issues the headers and keys of one store's new files.
pub(crate) struct Keyring {
    pub store: StoreId,
    /// Without a client, DEKs are generated here and kept in the manifest.
    pub data_key_client: Option<DataKeyClient>,
    /// The format of the store's manifest, which every new file gets. The lock is a leaf.
    format: Lock<FormatVersion>,
    suite: Suite,
    generation: u64,
    next_number: AtomicU64,
    /// In a compaction worker, the only keys that may be issued, in reverse order. The lock is a
    /// leaf.
    reserved: Option<Lock<Vec<FileKey>>>,
}

impl Keyring {
    /// New files get ids after `newest`. `format` is that of the store's manifest.
    pub fn new(store: StoreId, format: FormatVersion, suite: Suite, newest: FileId) -> Self {
        Self {
            store,
            data_key_client: None,
            format: Lock::new(format),
            suite,
            generation: newest.generation,
            next_number: AtomicU64::new(newest.number + 1),
            reserved: None,
        }
    }

    /// A compaction worker's keyring. It issues `keys` in order, which must have their DEKs, and no
    /// others.
    pub fn with_reserved_keys(
        store: StoreId,
        format: FormatVersion,
        mut keys: Vec<FileKey>,
    ) -> Self {
        keys.reverse();
        // Each reserved key has its own header, so this suite and id are never used.
        let unused = Self::new(store, format, Suite::default(), FileId::default());
        Self { reserved: Some(Lock::new(keys)), ..unused }
    }

    pub fn with_data_key_client(self, data_key_client: Option<DataKeyClient>) -> Self {
        Self { data_key_client, ..self }
    }

    /// The store's format. No file that has been issued so far has a newer one.
    pub fn format(&self) -> FormatVersion {
        *self.format.lock()
    }

    /// Gives `format` to all later files. A manifest of that format must be durable already.
    pub fn raise_format(&self, format: FormatVersion) {
        let mut current = self.format.lock();
        *current = format.max(*current);
    }

    /// The id that the next file will get. Every file so far has a lower one.
    pub fn next_id(&self) -> FileId {
        FileId { generation: self.generation, number: self.next_number.load(Ordering::Relaxed) }
    }

    /// Takes the next id, and returns a header for it that names no DEK.
    pub fn next_header(&self, kind: FileKind) -> FileHeader {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        FileHeader {
            format: self.format(),
            store: self.store,
            name: FileName { id: FileId { generation: self.generation, number }, kind },
            suite: self.suite,
            dek_id: DataKeyId::default(),
        }
    }

    /// Issues the key of a new file, and a sealer whose offset is just past the header.
    pub fn issue(&self, kind: FileKind) -> Result<(FileKey, Sealer)> {
        self.issue_from(self.data_key_client.as_ref(), kind)
    }

    /// Like [`Keyring::issue`], for a file of `keyspace`. An erasable one's keys must be nowhere but under
    /// its secret, so they never come from the data key source.
    pub fn issue_in(
        &self,
        keyspace: &KeyspaceOptions,
        kind: FileKind,
    ) -> Result<(FileKey, Sealer)> {
        self.issue_from(self.data_key_client.as_ref().filter(|_| !keyspace.erasable), kind)
    }

    fn issue_from(
        &self,
        client: Option<&DataKeyClient>,
        kind: FileKind,
    ) -> Result<(FileKey, Sealer)> {
        if let Some(reserved) = &self.reserved {
            return issue_reserved(reserved);
        }

        let (dek_id, secret) = match client {
            Some(client) => client.take()?,
            None => (DataKeyId(random()?), SecretKey::generate()?),
        };
        let header = FileHeader { dek_id, ..self.next_header(kind) };
        let sealer = new_sealer(&secret, &header)?;

        let dek = if client.is_some() {
            let check = ExternalKey::of(dek_id, &secret).check;
            Dek::External { check, fetched: Some(secret) }
        } else {
            Dek::Embedded(secret)
        };
        let key = FileKey { header, dek, salt: *sealer.salt(), issued_seconds: unix_seconds() };
        Ok((key, sealer))
    }
}

fn issue_reserved(reserved: &Lock<Vec<FileKey>>) -> Result<(FileKey, Sealer)> {
    let exhausted =
        || Error::new(ErrorKind::Unavailable, "the job needs more files than it has keys for");
    let key = reserved.lock().pop().ok_or_else(exhausted)?;
    let secret = key.secret().ok_or_else(exhausted)?;

    // The salt must be new, because another attempt at the job may have used this DEK.
    let sealer = new_sealer(secret, &key.header)?;
    Ok((FileKey { salt: *sealer.salt(), ..key }, sealer))
}

/// A sealer with a fresh salt, whose offset is just past the header.
fn new_sealer(dek: &SecretKey, header: &FileHeader) -> Result<Sealer> {
    let mut sealer = Sealer::new(dek, header.suite, &header.encode())?;
    sealer.skip(HEADER_BYTES);
    Ok(sealer)
}

fn unix_seconds() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs().min(MAX_ISSUED_SECONDS))
}

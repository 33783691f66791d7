//! Seals and unseals the records of erasable keyspaces' files, and gives such a keyspace up.

use std::borrow::Cow;
use std::sync::Arc;

use sealstone_platform::Result;
use zeroize::Zeroizing;

use super::change::ManifestChange;
use super::sealed_file::SealedFile;
use super::state::ManifestState;
use crate::keys::{FormatVersion, KeyspaceSecret, SecretState};
use crate::types::codec::{Decoder, Parsed, ensure};
use crate::types::keyspace::KeyspaceId;

/// More than any record takes besides its bounds and its value references.
const RECORD_BYTES: usize = 1024;

impl ManifestState {
    /// `change` as it is written. The state must have its keyspace.
    pub(super) fn seal_if_erasable<'a>(
        &self,
        change: &'a ManifestChange,
        format: FormatVersion,
    ) -> Result<Cow<'a, ManifestChange>> {
        let (keyspace, key, file_bytes, variable_bytes) = match change {
            ManifestChange::AddTable(position, meta) => {
                let bytes = meta.span.key_bytes() + 2 * size_of_val(&*meta.value_references);
                (position.keyspace, &meta.key, meta.file_bytes, bytes)
            }
            ManifestChange::AddValueFile(keyspace, meta) => {
                (*keyspace, &meta.key, meta.file_bytes, 0)
            }
            _ => return Ok(Cow::Borrowed(change)),
        };
        let Some(secret) = &self.keyspaces[&keyspace].secret else {
            return Ok(Cow::Borrowed(change));
        };

        // Sized in advance: growing would leave the file's key behind in freed memory.
        let mut encoded = Zeroizing::new(Vec::with_capacity(RECORD_BYTES + variable_bytes));
        change.encode(&mut *encoded, format);
        let sealed = SealedFile::seal(keyspace, key, file_bytes, secret.require_key()?, &encoded)?;
        Ok(Cow::Owned(ManifestChange::AddSealedFile(Arc::new(sealed))))
    }

    /// The secrets of all erasable keyspaces.
    pub fn secrets_mut(&mut self) -> impl Iterator<Item = &mut KeyspaceSecret> {
        let erasable = self.keyspaces.values_mut().filter(|meta| meta.secret.is_some());
        erasable.filter_map(|meta| Arc::make_mut(meta).secret.as_mut())
    }

    /// Opens the sealed records of each keyspace whose secret has been fetched.
    pub fn unseal_files(&mut self, format: FormatVersion) -> Parsed<()> {
        for (id, file) in std::mem::take(&mut self.sealed_files) {
            let keyspace = self.keyspaces.get(&file.keyspace);
            let Some(secret) = keyspace.and_then(|meta| meta.secret_key()) else {
                self.sealed_files.insert(id, file);
                continue;
            };
            let encoded = file.open(secret)?;
            let mut input = Decoder::new(&encoded);
            let change = ManifestChange::decode(&mut input, file.key.header.store, format)?;
            input.finish()?;

            let keyspace = match &change {
                ManifestChange::AddTable(position, _) => Some(position.keyspace),
                ManifestChange::AddValueFile(keyspace, _) => Some(*keyspace),
                _ => None,
            };
            let is_same_file = change.added_file() == Some(file.key.name());
            ensure(
                is_same_file && keyspace == Some(file.keyspace),
                "a sealed record is misplaced",
            )?;
            self.apply(change)?;
        }
        Ok(())
    }

    /// Drops a locked keyspace's files, and marks it so that it is never read again.
    pub fn give_up_keyspace(&mut self, id: KeyspaceId) {
        let meta = Arc::new(self.keyspaces[&id].with_secret_state(SecretState::GivenUp));
        self.apply_edit(&[ManifestChange::RemoveKeyspace(id), ManifestChange::SetKeyspace(meta)]);
    }
}

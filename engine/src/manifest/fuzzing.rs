//! Fuzzing entry points for the manifest's parsers: of its preamble, of a decrypted record, and of what an
//! erasable keyspace's secret seals in that.

use std::sync::Arc;

use sealstone_crypto::{SecretKey, Suite};
use sealstone_platform::DataKeyId;

use super::change::ManifestChange;
use super::keyspace::KeyspaceMeta;
use super::preamble::Preamble;
use super::sealed_file::SealedFile;
use super::state::ManifestState;
use crate::keys::{
    ExternalKey, FormatVersion, KeySlots, Keyring, KeyspaceSecret, RootKey, SecretState, StoreId,
};
use crate::options::KeyspaceOptions;
use crate::storage::{FileId, FileKind};
use crate::types::codec::Decoder;
use crate::types::keyspace::KeyspaceId;

const ERASABLE: KeyspaceId = KeyspaceId(1);

const STORE: StoreId = StoreId([1; 16]);

/// No input may panic the parser, or yield a slot that opens.
pub(crate) fn parse_preamble(input: &[u8]) {
    let _ = Preamble::decode(input);
    if let Ok(slots) = KeySlots::decode(&mut Decoder::new(input)) {
        assert!(slots.unwrap(STORE, &RootKey::from_bytes([7; 32])).unwrap().is_none());
    }
}

/// A state that was accepted must come back unchanged from its own snapshot.
pub(crate) fn parse_record(input: &[u8]) {
    for format in [FormatVersion::V1, FormatVersion::V2] {
        if let Some(snapshot) = snapshot_after(input, format) {
            assert_eq!(snapshot_after(&snapshot, format), Some(snapshot));
        }
    }
}

/// A sealed record is refused, or else it adds the file that it is stored with.
pub(crate) fn parse_sealed_file(input: &[u8]) {
    for kind in [FileKind::Table, FileKind::Values] {
        let mut state = state_with_erasable_keyspace();
        let keyring = Keyring::new(STORE, FormatVersion::V2, Suite::default(), FileId::default());
        let (key, _) = keyring.issue(kind).unwrap();
        let secret = state.keyspaces[&ERASABLE].secret_key().unwrap();
        let file = SealedFile::seal(ERASABLE, &key, 0, secret, input).unwrap();
        state.apply_edit(&[ManifestChange::AddSealedFile(Arc::new(file))]);
        if state.unseal_files(FormatVersion::V2).is_ok() {
            assert!(state.sealed_files.is_empty());
            assert!(state.is_live(key.name()));
        }
    }
}

/// The default keyspace, and one with the next id whose secret has been fetched.
pub(crate) fn state_with_erasable_keyspace() -> ManifestState {
    let key = SecretKey::from_bytes(&[2; 32]);
    let reference = ExternalKey::of(DataKeyId([3; 16]), &key);
    let state = SecretState::Fetched(key);
    let meta = KeyspaceMeta {
        id: ERASABLE,
        name: "erasable".into(),
        options: KeyspaceOptions::new().erasable(true),
        secret: Some(KeyspaceSecret { store: STORE, reference, probe: reference, state }),
    };
    let mut state = ManifestState::default();
    state.apply_edit(&[ManifestChange::SetKeyspace(Arc::new(meta))]);
    state
}

/// The encoded snapshot of the state that `record` builds, or `None` if the record is refused.
fn snapshot_after(record: &[u8], format: FormatVersion) -> Option<Vec<u8>> {
    let mut state = ManifestState::default();
    state.apply_record(record, STORE, format).ok()?;

    let mut snapshot = Vec::new();
    for change in state.snapshot().iter().flatten() {
        change.encode(&mut snapshot, format);
    }
    Some(snapshot)
}

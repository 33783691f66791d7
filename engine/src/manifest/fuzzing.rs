//! Fuzzing entry points for the manifest's two parsers: of its preamble, and of a decrypted record.

use super::preamble::Preamble;
use super::state::ManifestState;
use crate::keys::{FormatVersion, KeySlots, RootKey, StoreId};
use crate::types::codec::Decoder;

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

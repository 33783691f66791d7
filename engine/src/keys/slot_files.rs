//! Small files that hold key slots, of which a data key cache and a key directory consist.
//!
//! One file holds the directory's own key, wrapped by key providers. Each other file is an entry: one
//! key, sealed under the directory's own.

use std::io::{self, ErrorKind::AlreadyExists};

use sealstone_crypto::SecretKey;
use sealstone_platform::{DataKeyId, KeyProvider, KeySlot, Result, StoreId};
use sealstone_trust::keys::KeySlots;
use sealstone_trust::local::{Directory, Owner, Publish};

use crate::types::codec::Decoder;

pub(super) const ENTRY_SUFFIX: &str = ".dek";

pub(super) fn entry_name(store: StoreId, id: DataKeyId) -> String {
    format!("{store}-{id}{ENTRY_SUFFIX}")
}

/// The contents of the file that holds a directory's own `key`. `id` stands in for a store's id.
pub(super) fn wrap_own_key(
    key: &SecretKey,
    id: StoreId,
    providers: &[&dyn KeyProvider],
) -> Result<Vec<u8>> {
    let slots = providers.iter().map(|provider| provider.wrap(key, &id.0));
    encode(slots.collect::<Result<_>>()?)
}

/// Durably creates a file. Returns false if another process has done so first.
pub(super) fn create_once(
    directory: &Directory,
    name: &str,
    contents: &[u8],
    owner: Owner,
) -> io::Result<bool> {
    match directory.publish(name, contents, Publish::IfAbsent, owner) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == AlreadyExists => Ok(false),
        Err(cause) => Err(cause),
    }
}

/// The contents of an entry, which opens only with the same `context`.
pub(super) fn seal_entry(
    kind: &str,
    own_key: &SecretKey,
    key: &SecretKey,
    context: &[u8],
) -> Result<Vec<u8>> {
    encode(vec![KeySlot::seal(kind, &[], own_key, key, context)?])
}

/// Undoes [`seal_entry`], or returns `None` if anything differs.
pub(super) fn open_entry(
    contents: &[u8],
    own_key: &SecretKey,
    context: &[u8],
) -> Option<SecretKey> {
    let slots = decode(contents)?;
    let [slot] = slots.all() else { return None };
    slot.open(own_key, context)
}

/// Reads no more of a file than slots can fill.
pub(super) fn read(directory: &Directory, name: &str) -> io::Result<Vec<u8>> {
    directory.read(name, KeySlots::MAX_ENCODED_BYTES)
}

/// Returns `None` if `contents` are malformed.
pub(super) fn decode(contents: &[u8]) -> Option<KeySlots> {
    KeySlots::decode(&mut Decoder::new(contents)).ok()
}

fn encode(slots: Vec<KeySlot>) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    KeySlots::new(slots)?.encode(&mut contents);
    Ok(contents)
}

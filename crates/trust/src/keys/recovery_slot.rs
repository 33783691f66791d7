//! The slot of a recovery key. That key is kept offline, yet each rotation must wrap the new store
//! key for it. So the slot is made with public-key encryption, and carries its own recipient, sealed
//! under the store key. Someone who knew an earlier store key can open no later slot with that.

use sealstone_crypto::{Opener, Recipient, Sealer, SecretKey, Suite};
use sealstone_platform::{KeySlot, Result, StoreId};
use zeroize::Zeroizing;

pub(super) const KIND: &str = "recovery-key";
const SUITE: Suite = Suite::Aes256Gcm;
const HOLDER_CONTEXT: &[u8] = b"recovery recipient";

pub(super) fn wrap(holder: &Recipient, store_key: &SecretKey, store: StoreId) -> Result<KeySlot> {
    let (wrapping_key, share) = holder.encapsulate()?;
    let mut sealer = Sealer::new(store_key, SUITE, HOLDER_CONTEXT)?;
    // Sized in advance: growing would leave the recipient behind in freed memory.
    let mut parameters = Vec::with_capacity(128 + SUITE.trailer_bytes());
    parameters.extend(share.iter().chain(sealer.salt()));
    parameters.extend_from_slice(&*holder.to_bytes());
    sealer.seal_tail(&[], &mut parameters, 64)?;
    KeySlot::seal(KIND, &parameters, &wrapping_key, store_key, &store.0)
}

pub(super) fn unwrap(slot: &KeySlot, key: &SecretKey, context: &[u8]) -> Option<SecretKey> {
    slot.open(&Recipient::decapsulate(key, slot.parameters().first_chunk()?), context)
}

/// Whom the slot is for, if it is a recovery slot of `store_key`.
pub(super) fn holder(slot: &KeySlot, store_key: &SecretKey) -> Option<Recipient> {
    let sealed = slot.parameters().get(32..).filter(|_| slot.kind() == KIND)?;
    let (salt, unit) = sealed.split_first_chunk()?;
    let mut unit = Zeroizing::new(unit.to_vec());
    let opener = Opener::new(store_key, SUITE, HOLDER_CONTEXT, salt);
    Recipient::from_bytes(&opener.open(0, &[], &mut unit).ok()?)
}

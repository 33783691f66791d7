use sealstone_crypto::{SecretKey, random};
use sealstone_platform::{KeyProvider, KeySlot, Result};

use super::StoreId;
use crate::base::codec::{Decoder, Malformed, Parsed, Sink, ensure};

const MAX_SLOTS: usize = 16;

/// The store key, wrapped once for each provider that may open the store.
#[derive(Clone)]
pub(crate) struct KeySlots(Vec<KeySlot>);

/// The key from which each manifest's key is derived, and the slots that hold it.
pub(crate) struct StoreKey {
    pub store: StoreId,
    pub secret: SecretKey,
    pub slots: KeySlots,
}

impl StoreKey {
    /// Makes the identity and key of a new store.
    pub fn generate(providers: &[&dyn KeyProvider]) -> Result<Self> {
        let (store, secret) = (StoreId(random()?), SecretKey::generate()?);
        let slots = providers.iter().map(|provider| provider.wrap(&secret, &store.0));
        Ok(Self { slots: KeySlots(slots.collect::<Result<_>>()?), store, secret })
    }
}

/// Lets an open store read its own backups, with no provider at hand.
impl KeyProvider for StoreKey {
    fn wrap(&self, _: &SecretKey, _: &[u8]) -> Result<KeySlot> {
        unreachable!("a backup takes the slots of its store")
    }

    fn unwrap(&self, _: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        Ok((context == self.store.0).then(|| self.secret.clone()))
    }
}

impl KeySlots {
    pub const MAX_ENCODED_BYTES: usize =
        1 + MAX_SLOTS * (5 + KeySlot::MAX_KIND_BYTES + 2 * KeySlot::MAX_FIELD_BYTES);

    /// Returns `None` only if `provider` disowns every slot.
    pub fn unlock(self, store: StoreId, provider: &dyn KeyProvider) -> Result<Option<StoreKey>> {
        let mut failure = None;
        for slot in &self.0 {
            match provider.unwrap(slot, &store.0) {
                Ok(Some(secret)) => return Ok(Some(StoreKey { store, secret, slots: self })),
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    pub fn encode(&self, out: &mut impl Sink) {
        out.put_varint(self.0.len() as u64);
        for slot in &self.0 {
            out.put_string(slot.kind().as_bytes());
            out.put_string(slot.parameters());
            out.put_string(slot.wrapped());
        }
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        let count = input.size(MAX_SLOTS)?;
        ensure(count > 0, "there is no key slot")?;
        (0..count).map(|_| decode_slot(input)).collect::<Parsed<_>>().map(Self)
    }
}

fn decode_slot(input: &mut Decoder) -> Parsed<KeySlot> {
    let kind = str::from_utf8(input.string(KeySlot::MAX_KIND_BYTES)?).ok();
    let parameters = input.string(KeySlot::MAX_FIELD_BYTES)?;
    let wrapped = input.string(KeySlot::MAX_FIELD_BYTES)?;
    let slot = kind.and_then(|kind| KeySlot::new(kind, parameters, wrapped).ok());
    slot.ok_or(Malformed("a key slot is invalid"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RootKey;

    #[test]
    fn each_slot_opens_for_its_own_provider_and_store() {
        let [first, second, stranger] = [1, 2, 3].map(|byte| RootKey::from_bytes([byte; 32]));
        let key = StoreKey::generate(&[&first, &second]).unwrap();
        let mut bytes = Vec::new();
        key.slots.encode(&mut bytes);
        let unlock = |store, provider: &RootKey| {
            let slots = KeySlots::decode(&mut Decoder::new(&bytes)).unwrap();
            slots.unlock(store, provider).unwrap().map(|key| *key.secret.expose())
        };
        assert_eq!(unlock(key.store, &first), Some(*key.secret.expose()));
        assert_eq!(unlock(key.store, &second), Some(*key.secret.expose()));
        assert_eq!(unlock(key.store, &stranger), None);
        assert_eq!(unlock(StoreId([0; 16]), &first), None);
    }
}

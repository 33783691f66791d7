use sealstone_crypto::{Recipient, SecretKey, derive};
use sealstone_platform::{DataKeyId, Error, ErrorKind, KeyProvider, KeySlot, Result, StoreId};
use sealstone_prover::Signer;

use super::{FileHeader, KeySlots, recovery_slot};

/// The key from which each manifest's key is derived, and the slots that hold it.
#[derive(Clone)]
pub(crate) struct StoreKey {
    pub store: StoreId,
    pub secret: SecretKey,
    pub slots: KeySlots,
}

/// Seals the manifests of backups. It outlives the store key that it comes from, so that a backup
/// can be updated after a rotation, while the store's own old manifests stay shut.
#[derive(Clone)]
pub(crate) struct BackupKey(pub SecretKey);

/// A way into manifests.
pub(crate) trait Unlock {
    /// The store key and the manifest's secret, or `None` for a manifest that is not ours.
    fn unlock(&self, header: &FileHeader, slots: KeySlots)
    -> Result<Option<(StoreKey, SecretKey)>>;
}

impl Unlock for &dyn KeyProvider {
    fn unlock(
        &self,
        header: &FileHeader,
        slots: KeySlots,
    ) -> Result<Option<(StoreKey, SecretKey)>> {
        Ok(slots.unwrap(header.store, *self)?.map(|secret| {
            let key = StoreKey { store: header.store, secret, slots };
            let secret = key.manifest_secret(header);
            (key, secret)
        }))
    }
}

impl StoreKey {
    /// A new key, with a slot for each provider and each holder of a recovery key.
    pub fn generate(
        store: StoreId,
        providers: &[&dyn KeyProvider],
        recovery: &[Recipient],
    ) -> Result<Self> {
        KeySlots::check_count(providers.len() + recovery.len())?;
        let secret = SecretKey::generate()?;
        let ordinary = providers.iter().map(|provider| wrap_checked(*provider, &secret, store));
        let recovery = recovery.iter().map(|holder| recovery_slot::wrap(holder, &secret, store));
        let slots = KeySlots::new(ordinary.chain(recovery).collect::<Result<_>>()?)?;
        Ok(Self { store, secret, slots })
    }

    /// This key with one more slot, or `None` if `provider` opens one already.
    pub fn with_provider(&self, provider: &dyn KeyProvider) -> Result<Option<Self>> {
        // Someone else's slot may be one that the provider is not even allowed to try.
        if let Ok(Some(_)) = self.slots.unwrap(self.store, provider) {
            return Ok(None);
        }
        self.with_slot(wrap_checked(provider, &self.secret, self.store)?).map(Some)
    }

    /// This key with one more recovery slot, or `None` if `holder` has one already.
    pub fn with_recovery(&self, holder: &Recipient) -> Result<Option<Self>> {
        if self.recovery_holders().contains(holder) {
            return Ok(None);
        }
        self.with_slot(recovery_slot::wrap(holder, &self.secret, self.store)?).map(Some)
    }

    pub fn recovery_holders(&self) -> Vec<Recipient> {
        let slots = self.slots.all().iter();
        slots.filter_map(|slot| recovery_slot::holder(slot, &self.secret)).collect()
    }

    /// It signs digests, and so is replaced when a slot is removed.
    pub fn signer(&self) -> Signer {
        Signer::new(&derive("sealstone 1 digest signing key", &self.secret, &[&self.store.0]))
    }

    pub fn backup_key(&self) -> BackupKey {
        BackupKey(derive("sealstone 1 backup key", &self.secret, &[]))
    }

    pub fn manifest_secret(&self, header: &FileHeader) -> SecretKey {
        if header.is_of_backup() { self.backup_key().0 } else { self.secret.clone() }
    }

    fn with_slot(&self, slot: KeySlot) -> Result<Self> {
        let slots = KeySlots::new([self.slots.all(), &[slot]].concat())?;
        Ok(Self { slots, ..self.clone() })
    }
}

impl BackupKey {
    pub fn id(&self) -> DataKeyId {
        let bytes = derive("sealstone 1 backup key id", &self.0, &[]);
        DataKeyId(*bytes.expose().first_chunk().expect("a key has 32 bytes"))
    }
}

/// A provider may be allowed to wrap but not to unwrap. Finding that out later would lose the store.
fn wrap_checked(provider: &dyn KeyProvider, secret: &SecretKey, store: StoreId) -> Result<KeySlot> {
    let slot = provider.wrap(secret, &store.0)?;
    if provider.unwrap(&slot, &store.0)?.is_some_and(|found| found.expose() == secret.expose()) {
        return Ok(slot);
    }
    let message =
        format!("a key provider cannot open the {} slot that it made; use another", slot.kind());
    Err(Error::new(ErrorKind::InvalidInput, message))
}

use sealstone_crypto::{Recipient, SecretKey};
use sealstone_platform::{KeyProvider, KeySlot, Result};
use zeroize::Zeroizing;

use super::recovery_slot;

const SLOT_KIND: &str = "root-key";

/// A 256-bit key that opens a store. Keep it where the store's host cannot read it: without it
/// the data is lost, and with it the data is open.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("store.key");
/// use sealstone::RootKey;
///
/// RootKey::generate()?.save(&path)?;
/// let key = RootKey::from_file(&path)?;
/// # Ok::<(), sealstone::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RootKey(pub(super) SecretKey);

impl RootKey {
    /// Draws a new key from the system's random number generator.
    pub fn generate() -> Result<Self> {
        Ok(Self(SecretKey::generate()?))
    }

    /// Uses `bytes`, which must be uniformly random. A password is not.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(SecretKey::from_bytes(&Zeroizing::new(bytes)))
    }

    /// The key itself, to hand it to an enclave for instance.
    pub fn expose(&self) -> &[u8; 32] {
        self.0.expose()
    }

    /// What it takes to make recovery slots for this key.
    #[doc(hidden)]
    pub fn recipient(&self) -> Recipient {
        Recipient::of(&self.0)
    }
}

impl KeyProvider for RootKey {
    fn wrap(&self, store_key: &SecretKey, context: &[u8]) -> Result<KeySlot> {
        KeySlot::seal(SLOT_KIND, &[], &self.0, store_key, context)
    }

    fn unwrap(&self, slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        Ok(match slot.kind() {
            SLOT_KIND => slot.open(&self.0, context),
            recovery_slot::KIND => recovery_slot::unwrap(slot, &self.0, context),
            _ => None,
        })
    }
}

use std::fmt;

use sealstone_crypto::{Cost, SecretKey, random};
use sealstone_platform::{Error, ErrorKind, KeyProvider, KeySlot, Result};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

const SLOT_KIND: &str = "passphrase";

/// A passphrase that opens a store. It is stretched with Argon2id, but whoever has the store's files
/// can guess at it offline, so make it long.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path();
/// use sealstone::{Db, Passphrase};
///
/// let db = Db::open(path, &Passphrase::new("correct horse battery staple"))?;
/// # Ok::<(), sealstone::Error>(())
/// ```
#[derive(Clone)]
pub struct Passphrase {
    bytes: Zeroizing<Vec<u8>>,
    cost: Cost,
}

impl Passphrase {
    /// Text is normalised to NFC, so an accent matches however a keyboard composed it.
    pub fn new(passphrase: impl AsRef<[u8]>) -> Self {
        let given = passphrase.as_ref();
        // NFC at most triples a text. Growing would leave it behind in freed memory.
        let mut bytes = Zeroizing::new(Vec::with_capacity(3 * given.len()));
        match str::from_utf8(given) {
            Ok(text) => text.nfc().for_each(|c| bytes.extend(c.encode_utf8(&mut [0; 4]).bytes())),
            Err(_) => bytes.extend_from_slice(given),
        }
        Self { bytes, cost: Cost::DEFAULT }
    }

    /// Sets what a guess costs in the slots that this makes. The default is 64 MiB and 3 passes. Each
    /// slot records its own cost, so this is not needed to open one.
    ///
    /// # Errors
    /// `InvalidInput` beyond 1,024 MiB, or beyond 4,096 for the product of the two.
    pub fn with_cost(self, memory_mib: u32, passes: u32) -> Result<Self> {
        let cost = Cost::new(memory_mib, passes).ok_or_else(|| {
            let message = format!(
                "a passphrase's cost is out of range; give it 1 to {} MiB, and at most {} MiB \
                 times passes",
                Cost::MAX_MEMORY_MIB,
                Cost::MAX_WORK_MIB
            );
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        Ok(Self { cost, ..self })
    }

    /// Whether it begins or ends with white space, which counts like any other character.
    #[doc(hidden)]
    pub fn has_outer_space(&self) -> bool {
        self.bytes.trim_ascii().len() != self.bytes.len()
    }
}

impl KeyProvider for Passphrase {
    fn wrap(&self, store_key: &SecretKey, context: &[u8]) -> Result<KeySlot> {
        if self.bytes.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "the passphrase is empty; choose one"));
        }
        let (cost, salt) = (self.cost, random()?);
        let parameters =
            [&cost.memory_mib().to_le_bytes()[..], &cost.passes().to_le_bytes(), &salt].concat();
        KeySlot::seal(
            SLOT_KIND,
            &parameters,
            &cost.stretch(&self.bytes, &salt)?,
            store_key,
            context,
        )
    }

    fn unwrap(&self, slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        let Some((cost, salt)) = parameters(slot) else { return Ok(None) };
        Ok(slot.open(&cost.stretch(&self.bytes, salt)?, context))
    }
}

impl fmt::Debug for Passphrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Passphrase").finish_non_exhaustive()
    }
}

fn parameters(slot: &KeySlot) -> Option<(Cost, &[u8; 32])> {
    let (memory_mib, rest) = slot.parameters().split_first_chunk()?;
    let (passes, salt) = rest.split_first_chunk().filter(|_| slot.kind() == SLOT_KIND)?;
    let cost = Cost::new(u32::from_le_bytes(*memory_mib), u32::from_le_bytes(*passes))?;
    Some((cost, salt.try_into().ok()?))
}

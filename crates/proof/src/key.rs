use core::fmt;
use core::str::FromStr;

use ed25519_dalek::{Signature, VerifyingKey};

use crate::Error;

/// A store's Ed25519 key. As text it is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Refuses bytes that are not a point of large order.
    pub fn from_bytes(bytes: &[u8; 32]) -> Result<Self, Error> {
        let key = VerifyingKey::from_bytes(bytes).ok().filter(|key| !key.is_weak());
        key.map(Self).ok_or(Error::NotAKey)
    }

    /// What [`PublicKey::from_bytes`] reads.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// What TEE evidence must hold in order to vouch for this key, in answer to `challenge`.
    pub fn user_data(&self, challenge: &[u8; 32]) -> [u8; 64] {
        let halves = [blake3::derive_key("sealstone 1 proof key", self.0.as_bytes()), *challenge];
        core::array::from_fn(|index| halves[index / 32][index % 32])
    }

    /// The message of `signed`, which is that followed by its signature.
    #[doc(hidden)]
    pub fn open<'a>(&self, signed: &'a [u8]) -> Result<&'a [u8], Error> {
        let (message, signature) = signed.split_last_chunk().ok_or(Error::Malformed)?;
        let verdict = self.0.verify_strict(message, &Signature::from_bytes(signature));
        verdict.map(|()| message).map_err(|_| Error::Signature)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({self})")
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    /// Ignores surrounding white space and a byte order mark, as a saved file may have them.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (digits, mut bytes) = (text.trim_start_matches('\u{feff}').trim(), [0; 32]);
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| Error::NotAKey)?;
        Self::from_bytes(&bytes)
    }
}

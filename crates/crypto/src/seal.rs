//! Sealing and opening the units of one byte string.

use alloc::vec::Vec;
use core::ops::Deref;

use crate::error::Error;
use crate::secret::{Salt, SecretKey, random};
use crate::suite::{Cipher, Suite};

/// The most bytes that one key may seal.
pub const MAX_SEALED_BYTES: u64 = 1 << 36;

/// Seals the units of one byte string, front to back.
///
/// A unit's nonce is its offset. No nonce can repeat under a key, because a sealer draws its own
/// salt, only moves forward, and cannot be cloned.
pub struct Sealer {
    cipher: Cipher,
    salt: Salt,
    offset: u64,
}

impl Sealer {
    /// Derives a new key from `secret`, `context` and a random salt.
    pub fn new(secret: &SecretKey, suite: Suite, context: &[u8]) -> Result<Self, Error> {
        let salt = random()?;
        Ok(Self { cipher: Cipher::new(secret, suite, context, &salt), salt, offset: 0 })
    }

    /// The salt that an [`Opener`] needs.
    pub fn salt(&self) -> &Salt {
        &self.salt
    }

    /// The suite in use.
    #[inline]
    pub fn suite(&self) -> Suite {
        self.cipher.suite
    }

    /// Where the next unit begins.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Advances the offset over bytes that are stored unsealed, such as a header.
    #[inline]
    pub fn skip(&mut self, bytes: usize) {
        self.offset = self.offset.saturating_add(bytes as u64);
    }

    /// Seals `buffer[start..]` in place as the next unit, bound to `aad`, and appends its trailer.
    #[inline]
    pub fn seal_tail(
        &mut self,
        aad: &[u8],
        buffer: &mut Vec<u8>,
        start: usize,
    ) -> Result<(), Error> {
        buffer.resize(buffer.len() + self.suite().trailer_bytes(), 0);
        let unit = &mut buffer[start..];
        let offset = self.offset;
        self.skip(unit.len());
        if self.offset > MAX_SEALED_BYTES {
            return Err(Error::Exhausted);
        }
        self.cipher.seal(offset, aad, unit)
    }
}

/// Checks and decrypts what a [`Sealer`] sealed.
pub struct Opener(Cipher);

impl Opener {
    /// Derives the key of the sealer that had these inputs.
    pub fn new(secret: &SecretKey, suite: Suite, context: &[u8], salt: &Salt) -> Self {
        Self(Cipher::new(secret, suite, context, salt))
    }

    /// The suite in use.
    #[inline]
    pub fn suite(&self) -> Suite {
        self.0.suite
    }

    /// Opens in place the unit that was sealed at `offset`. After an error, `unit` holds garbage.
    #[inline]
    pub fn open<'a>(
        &self,
        offset: u64,
        aad: &[u8],
        unit: &'a mut [u8],
    ) -> Result<Verified<'a>, Error> {
        self.0.open(offset, aad, unit).map(Verified)
    }

    /// A unit that opens at `offset`. This repeats a nonce, so it is only for tests that play an
    /// attacker.
    #[cfg(feature = "forgery")]
    #[doc(hidden)]
    pub fn forge(&self, offset: u64, aad: &[u8], plaintext: &[u8]) -> Result<Vec<u8>, Error> {
        let mut unit = plaintext.to_vec();
        unit.resize(unit.len() + self.suite().trailer_bytes(), 0);
        self.0.seal_unaudited(offset, aad, &mut unit)?;
        Ok(unit)
    }
}

/// Plaintext that passed authentication. Only [`Opener::open`] makes one.
#[derive(Clone, Copy)]
pub struct Verified<'a>(&'a [u8]);

impl<'a> Verified<'a> {
    /// The plaintext, for as long as its buffer lives.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The plaintext that follows `prefix`, or `None` if it does not begin with that.
    #[inline]
    pub fn after_prefix(self, prefix: &[u8]) -> Option<Self> {
        self.0.strip_prefix(prefix).map(Self)
    }
}

impl Deref for Verified<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUITES: [Suite; 2] = [Suite::Aes256Gcm, Suite::Aes256GcmHmacSha3];

    fn secret() -> SecretKey {
        SecretKey::from_bytes(&[7; 32])
    }

    fn seal(sealer: &mut Sealer, plaintext: &[u8]) -> Result<Vec<u8>, Error> {
        let mut unit = plaintext.to_vec();
        sealer.seal_tail(b"aad", &mut unit, 0)?;
        Ok(unit)
    }

    #[test]
    fn a_unit_opens_only_unchanged_and_in_its_own_place() {
        for suite in SUITES {
            let mut sealer = Sealer::new(&secret(), suite, b"context").unwrap();
            sealer.skip(5);
            let unit = seal(&mut sealer, b"plaintext").unwrap();
            assert_eq!(sealer.offset() as usize, 5 + 9 + suite.trailer_bytes());

            let open = |context: &[u8], salt: &Salt, offset, aad: &[u8], unit: &[u8]| {
                let opener = Opener::new(&secret(), suite, context, salt);
                opener.open(offset, aad, &mut unit.to_vec()).map(|plain| plain.to_vec())
            };
            let salt = sealer.salt();
            assert_eq!(open(b"context", salt, 5, b"aad", &unit).unwrap(), b"plaintext");
            assert_eq!(open(b"other", salt, 5, b"aad", &unit), Err(Error::Forged));
            assert_eq!(open(b"context", &[0; 32], 5, b"aad", &unit), Err(Error::Forged));
            assert_eq!(open(b"context", salt, 6, b"aad", &unit), Err(Error::Forged));
            assert_eq!(open(b"context", salt, 5, b"other", &unit), Err(Error::Forged));
            for at in 0..unit.len() {
                let mut flipped = unit.clone();
                flipped[at] ^= 1;
                assert_eq!(open(b"context", salt, 5, b"aad", &flipped), Err(Error::Forged));
                assert_eq!(open(b"context", salt, 5, b"aad", &unit[..at]), Err(Error::Forged));
            }
        }
    }

    #[test]
    fn equal_inputs_never_give_equal_ciphertext() {
        let mut first = Sealer::new(&secret(), Suite::Aes256Gcm, b"").unwrap();
        let mut second = Sealer::new(&secret(), Suite::Aes256Gcm, b"").unwrap();
        let unit = seal(&mut first, b"").unwrap();
        assert_ne!(unit, seal(&mut second, b"").unwrap());
        assert_ne!(unit, seal(&mut first, b"").unwrap());
    }

    #[test]
    fn a_key_stops_at_its_limit() {
        let mut sealer = Sealer::new(&secret(), Suite::Aes256Gcm, b"").unwrap();
        sealer.skip(MAX_SEALED_BYTES as usize - 17);
        assert!(seal(&mut sealer, b"x").is_ok());
        assert_eq!(seal(&mut sealer, b""), Err(Error::Exhausted));
    }
}

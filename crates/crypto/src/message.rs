//! A short message that is sealed on its own: a salt, and then one AES-256-GCM unit.

use alloc::vec::Vec;

use zeroize::Zeroizing;

use crate::{Error, Opener, Salt, Sealer, SecretKey, Suite, TAG_BYTES};

/// Seals `plain` under a key of its own, which follows from `secret` and `context`.
pub fn seal_message(
    secret: &SecretKey,
    context: &[u8],
    aad: &[u8],
    plain: &[u8],
) -> Result<Vec<u8>, Error> {
    let mut sealer = Sealer::new(secret, Suite::Aes256Gcm, context)?;
    // Sized in advance: growing would leave the plaintext behind in freed memory.
    let mut sealed = Vec::with_capacity(size_of::<Salt>() + plain.len() + TAG_BYTES);
    sealed.extend(sealer.salt().iter().chain(plain));
    sealer.seal_tail(aad, &mut sealed, size_of::<Salt>()).map(|()| sealed)
}

/// Undoes [`seal_message`], or returns `None` if anything differs.
pub fn open_message(
    secret: &SecretKey,
    context: &[u8],
    aad: &[u8],
    sealed: &[u8],
) -> Option<Zeroizing<Vec<u8>>> {
    let (salt, unit) = sealed.split_first_chunk()?;
    let mut unit = Zeroizing::new(unit.to_vec());
    let bytes =
        Opener::new(secret, Suite::Aes256Gcm, context, salt).open(0, aad, &mut unit).ok()?.len();
    unit.truncate(bytes);
    Some(unit)
}

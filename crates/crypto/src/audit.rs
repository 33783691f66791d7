//! A hook through which tests see every (key, nonce) pair that seals something.

use std::sync::OnceLock;

/// Receives a hash of the AES key, and the nonce.
pub type Observer = fn(key_hash: &[u8; 32], nonce: &[u8; 12]);

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Installs the observer of this process. Only the first call has an effect.
pub fn observe(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

#[inline]
pub(crate) fn report(key_hash: &[u8; 32], nonce: &[u8; 12]) {
    if let Some(observer) = OBSERVER.get() {
        observer(key_hash, nonce);
    }
}

//! A mutex that has a place in the order of locks, and that spins before it sleeps in an enclave.

use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use super::rank::{Held, LEAF};

/// To sleep, a thread must leave its enclave. Elsewhere sleeping is cheap, and the standard mutex
/// spins briefly by itself.
const SPINS: u32 = if cfg!(target_env = "sgx") { 20_000 } else { 0 };

/// It ignores poisoning, since a panic in code that changes the store fails the whole store.
#[derive(Default)]
pub(crate) struct Lock<T, const RANK: u8 = LEAF>(Mutex<T>);

pub(crate) struct Guard<'a, T, const RANK: u8 = LEAF> {
    inner: MutexGuard<'a, T>,
    held: Held<RANK>,
}

impl<T, const RANK: u8> Lock<T, RANK> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T, RANK>> {
        let inner = self.try_lock_inner()?;
        Some(Guard { inner, held: Held::in_any_order() })
    }

    pub fn lock(&self) -> Guard<'_, T, RANK> {
        let held = Held::in_order();
        let mut spins_left = SPINS;
        while spins_left > 0 {
            if let Some(inner) = self.try_lock_inner() {
                return Guard { inner, held };
            }
            std::hint::spin_loop();
            spins_left -= 1;
        }
        let inner = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Guard { inner, held }
    }

    /// The owner needs no lock.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn try_lock_inner(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

impl<T, const RANK: u8> Deref for Guard<'_, T, RANK> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T, const RANK: u8> DerefMut for Guard<'_, T, RANK> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// Releases the lock until `signal` is notified.
pub(crate) fn wait<'a, T, const RANK: u8>(
    signal: &Condvar,
    guard: Guard<'a, T, RANK>,
) -> Guard<'a, T, RANK> {
    let inner = signal.wait(guard.inner).unwrap_or_else(PoisonError::into_inner);
    Guard { inner, held: guard.held }
}

/// Releases the lock until `signal` is notified or `timeout` has passed.
pub(crate) fn wait_at_most<'a, T, const RANK: u8>(
    signal: &Condvar,
    guard: Guard<'a, T, RANK>,
    timeout: Duration,
) -> Guard<'a, T, RANK> {
    let (inner, _) =
        signal.wait_timeout(guard.inner, timeout).unwrap_or_else(PoisonError::into_inner);
    Guard { inner, held: guard.held }
}

#[cfg(all(test, debug_assertions, panic = "unwind"))]
mod tests {
    use super::*;
    use crate::sync::rank::{MANIFEST, WRITER};

    #[test]
    #[should_panic = "a lock of rank 4 is taken under one of rank 9"]
    fn waiting_for_a_lock_out_of_order_panics() {
        let writer = Lock::<(), WRITER>::default();
        let manifest = Lock::<(), MANIFEST>::default();
        let _manifest = manifest.lock();
        let _writer = writer.lock();
    }

    #[test]
    fn a_lock_that_is_released_or_only_tried_does_not_count() {
        let writer = Lock::<u8, WRITER>::new(1);
        let manifest = Lock::<(), MANIFEST>::default();
        let held = manifest.lock();
        assert_eq!(writer.try_lock().as_deref(), Some(&1));
        drop(held);
        assert_eq!(*writer.lock(), 1);
    }
}

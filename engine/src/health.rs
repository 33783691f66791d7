//! Whether a store takes reads and writes. Every layer asks this one state.
//!
//! | State | Reads | Writes | Cause |
//! |---|---|---|---|
//! | Healthy | Yes | Yes | |
//! | Failed | Yes | No | An error or a panic has left the files or the memory in doubt |
//! | Closed | No | No | The store was closed, or another writer has fenced it |
//!
//! A store never moves back up this table: it must be opened again. A full disk, or a service that is
//! out of reach, changes nothing here. It fails only the calls that meet it.

use std::sync::{Arc, OnceLock};

use sealstone_platform::{Error, ErrorKind, Result};

use crate::sync::Signal;

pub(crate) struct Health {
    location: Arc<str>,
    /// The error that writes get once the store has failed.
    failed: OnceLock<Error>,
    /// The error that every call gets once the store is closed.
    closed: OnceLock<Error>,
    /// Notified when a commit becomes visible, and when the store fails or closes.
    pub progress: Signal,
}

/// Fails the store if it is dropped by a panic.
pub(crate) struct PanicGuard<'a> {
    health: &'a Health,
    /// A store may be closed by a thread that is unwinding for some other reason.
    was_panicking: bool,
}

impl Health {
    pub fn new(location: Arc<str>) -> Self {
        Self {
            location,
            failed: OnceLock::new(),
            closed: OnceLock::new(),
            progress: Signal::default(),
        }
    }

    /// Fails if the store is closed. Its files may then belong to another opener.
    #[inline]
    pub fn check_open(&self) -> Result<()> {
        check(&self.closed)
    }

    /// Fails if the store has failed or is closed.
    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.check_not_failed()?;
        self.check_open()
    }

    /// Fails if the store has failed, whether or not it has been closed since.
    #[inline]
    pub fn check_not_failed(&self) -> Result<()> {
        check(&self.failed)
    }

    /// The error for a call that finds the store closed, or in the middle of closing.
    #[cold]
    pub fn closed_error(&self) -> Error {
        if let Some(reason) = self.closed.get() {
            return reason.clone();
        }
        let message = format!("the store in {} is closed; open it again", self.location);
        Error::new(ErrorKind::Closed, message)
    }

    /// Refuses all further writes. The first cause is the one that callers are told.
    #[cold]
    pub fn fail(&self, cause: &Error) {
        self.failed.get_or_init(|| {
            let location = &*self.location;
            tracing::error!(store = location, %cause, "the store takes no more writes");
            let message = format!(
                "the store in {location} takes no writes until it is reopened, after this \
                 failure: {cause}"
            );
            cause.leading_to(cause.kind(), message)
        });
        self.progress.wake_all();
    }

    /// Refuses all further calls. The first reason is the one that callers are told.
    pub fn close(&self, reason: Error) {
        self.closed.get_or_init(|| reason);
        self.progress.wake_all();
    }

    /// Fails the store if this thread panics while it holds the guard.
    #[inline]
    pub fn fail_on_panic(&self) -> PanicGuard<'_> {
        PanicGuard { health: self, was_panicking: std::thread::panicking() }
    }
}

impl Drop for PanicGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() && !self.was_panicking {
            let cause = Error::new(ErrorKind::Unavailable, "a thread panicked; please report it");
            self.health.fail(&cause);
        }
    }
}

#[inline]
fn check(refusal: &OnceLock<Error>) -> Result<()> {
    match refusal.get() {
        None => Ok(()),
        Some(error) => Err(error.clone()),
    }
}

#[cfg(test)]
#[cfg(panic = "unwind")]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::task::{Wake, Waker};

    use super::*;

    #[derive(Default)]
    struct WasWoken(AtomicBool);

    impl Wake for WasWoken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_panic_wakes_whoever_waits_for_a_commit() {
        let health = Health::new("test".into());
        let was_woken = Arc::new(WasWoken::default());
        let waiter = Arc::default();
        health.progress.register(&waiter, &Waker::from(was_woken.clone()));

        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let _guard = health.fail_on_panic();
            panic!("a fault");
        }));
        assert!(outcome.is_err() && health.check_writable().is_err());
        assert!(was_woken.0.load(Ordering::Relaxed));
    }
}

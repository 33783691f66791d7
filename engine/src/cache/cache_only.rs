//! Lets a thread that must not block try a read, which then fails where it would miss a cache.
//!
//! The mode is the thread's and not an argument, so it costs a hit nothing. Whatever fills a cache or
//! touches a table's file asks [`check_may_block`] first.

use std::cell::Cell;

use sealstone_platform::{Error, ErrorKind, Result};

thread_local!(static IS_ON: Cell<bool> = const { Cell::new(false) });

/// After any error, the caller must repeat the read on a thread that may block.
#[cfg(feature = "tokio")]
pub(crate) fn run<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ON.set(self.0);
        }
    }

    let _restore = Restore(IS_ON.replace(true));
    read()
}

#[inline]
pub(crate) fn is_on() -> bool {
    cfg!(feature = "tokio") && IS_ON.get()
}

#[inline]
pub(crate) fn check_may_block() -> Result<()> {
    if is_on() { Err(would_block()) } else { Ok(()) }
}

#[cold]
pub(crate) fn would_block() -> Error {
    Error::new(ErrorKind::Unavailable, "the read would block")
}

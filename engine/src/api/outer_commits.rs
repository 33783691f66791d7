//! Catches commits that a transaction's closure makes outside its transaction.
//!
//! Each thread lists the closures that it is running. The public handles call [`check`] before they commit.
//! The engine's own commits, such as ticks, begin below them and so are never caught.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sealstone_platform::{Error, ErrorKind, Result};

use crate::store::Store;

thread_local! {
    /// Outermost first.
    static WATCHES: RefCell<Vec<Watch>> = const { RefCell::new(Vec::new()) };
    /// Their number. It has no destructor, so a plain write reads it with a single load.
    static WATCH_COUNT: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OuterCommits {
    Warn,
    Refuse,
}

/// Watches the closure of one call, through all its attempts.
#[derive(Clone)]
pub(super) struct Watch {
    store_address: usize,
    policy: OuterCommits,
    has_caught: Arc<AtomicBool>,
}

/// Takes the thread's list back to this length, also after a panic.
struct Unwatch(usize);

impl Watch {
    pub fn new(store: &Store, policy: OuterCommits) -> Self {
        Self { store_address: address_of(store), policy, has_caught: Arc::default() }
    }

    pub fn run<T>(&self, closure: impl FnOnce() -> T) -> T {
        run_under(std::slice::from_ref(self), closure)
    }

    /// Fails if a commit has been refused, whatever the closure did with that error.
    pub fn check_none_refused(&self) -> Result<()> {
        if self.policy == OuterCommits::Refuse && self.has_caught.load(Relaxed) {
            return Err(refusal());
        }
        Ok(())
    }
}

/// Call this before each commit that a user asks for.
#[inline]
pub(super) fn check(store: &Store) -> Result<()> {
    if WATCH_COUNT.get() == 0 { Ok(()) } else { check_watched(store) }
}

/// Wraps `work` for another thread, so that it is watched there as it would be on this one.
#[cfg(feature = "tokio")]
pub(super) fn inherit<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let watches = current_watches();
    move || run_under(&watches, work)
}

fn run_under<T>(watches: &[Watch], closure: impl FnOnce() -> T) -> T {
    let _unwatch = Unwatch(WATCH_COUNT.get());
    // In a thread's destructors the list may be gone.
    let _ = WATCHES.try_with(|list| {
        let mut list = list.borrow_mut();
        list.extend_from_slice(watches);
        WATCH_COUNT.set(list.len());
    });
    closure()
}

#[cold]
fn check_watched(store: &Store) -> Result<()> {
    let mut watches = current_watches();
    watches.retain(|watch| watch.store_address == address_of(store));
    let mut is_first = false;
    for watch in &watches {
        is_first |= !watch.has_caught.swap(true, Relaxed);
    }

    if watches.iter().any(|watch| watch.policy == OuterCommits::Refuse) {
        return Err(refusal());
    }
    if is_first {
        tracing::warn!(
            store = store.tree.location(),
            "the closure of transact commits outside its transaction; write through the \
             transaction, and use atomically, which refuses this"
        );
    }
    Ok(())
}

fn current_watches() -> Vec<Watch> {
    WATCHES.try_with(|list| list.borrow().clone()).unwrap_or_default()
}

fn address_of(store: &Store) -> usize {
    std::ptr::from_ref(store).addr()
}

fn refusal() -> Error {
    let message = "the closure of atomically tried to commit outside its transaction, so nothing was \
                   written; write through the transaction, get other keyspaces from it with \
                   keyspace or within, and create those before the call";
    Error::new(ErrorKind::InvalidInput, message)
}

impl Drop for Unwatch {
    fn drop(&mut self) {
        WATCH_COUNT.set(self.0);
        let _ = WATCHES.try_with(|list| list.borrow_mut().truncate(self.0));
    }
}

//! Runs work, and drops values, on tokio's blocking pool.

use std::ops::{Deref, DerefMut};

use sealstone_platform::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

use crate::api::outer_commits;

/// Runs `work` on the blocking pool. Once started, it runs to its end even if the future is
/// dropped. A panic in `work` continues in the caller.
pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let Ok(runtime) = Handle::try_current() else {
        let message = "there is no tokio runtime; call this from inside one";
        return Err(Error::new(ErrorKind::Unavailable, message));
    };

    // A transaction's closure may be blocking on this future.
    let work = outer_commits::inherit(work);
    // If the future is dropped, nobody takes the outcome, and that may hold a store's last handle.
    let task = runtime.spawn_blocking(move || DropOnPool::new(work()));
    match task.await {
        Ok(outcome) => Ok(outcome.into_inner()),
        Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
        Err(_) => {
            let message = "the runtime is shutting down, so nothing was done";
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}

/// Holds a value whose drop may block, and drops it on the blocking pool. Dropping a store's last
/// handle closes the store, and dropping a reader may delete files.
///
/// Outside a runtime, the value is dropped in place.
pub(super) struct DropOnPool<T: Send + 'static>(Option<T>);

const HAS_VALUE: &str = "only `into_inner` and `drop` take the value";

impl<T: Send + 'static> DropOnPool<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect(HAS_VALUE)
    }
}

impl<T: Send + 'static> Deref for DropOnPool<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(HAS_VALUE)
    }
}

impl<T: Send + 'static> DerefMut for DropOnPool<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(HAS_VALUE)
    }
}

impl<T: Send + 'static> Drop for DropOnPool<T> {
    fn drop(&mut self) {
        let Some(value) = self.0.take() else { return };
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

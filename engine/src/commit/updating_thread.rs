//! Remembers which thread is inside an update's closure, so that it is never made to wait for itself.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

/// The mark of the thread that is running an update's closure, or 0. It changes under the writer's lock.
#[derive(Default)]
pub(super) struct UpdatingThread(AtomicUsize);

impl UpdatingThread {
    /// Catches a panic, which leaves the store sound: nothing has been staged yet.
    pub fn run<T>(&self, closure: impl FnOnce() -> T) -> thread::Result<T> {
        self.0.store(thread_mark(), Relaxed);
        let outcome = catch_unwind(AssertUnwindSafe(closure));
        self.0.store(0, Relaxed);
        outcome
    }

    /// Only this thread stores its own mark, so no ordering is needed.
    pub fn is_current(&self) -> bool {
        self.0.load(Relaxed) == thread_mark()
    }
}

/// A number that no other living thread has, and that is not 0.
fn thread_mark() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

//! Wakes the threads and tasks that wait for something to change. It costs one load while none does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use super::lock::Lock;

#[derive(Default)]
pub(crate) struct Signal {
    has_waiters: AtomicBool,
    waiters: Lock<Vec<Arc<Waiter>>>,
}

/// One waiter's place, which it keeps from wait to wait.
#[derive(Default)]
pub(crate) struct Waiter(Lock<Option<Waker>>);

struct Unparker(Thread);

impl Signal {
    /// Has `waker` woken by the next notification. The caller must then check once more whether it has
    /// to wait, in a way that is ordered with the change that it waits for.
    pub fn register(&self, waiter: &Arc<Waiter>, waker: &Waker) {
        *waiter.0.lock() = Some(waker.clone());
        let mut waiters = self.waiters.lock();
        // Those that only this list holds have given up.
        waiters.retain(|other| Arc::strong_count(other) > 1 && !Arc::ptr_eq(other, waiter));
        waiters.push(waiter.clone());
        self.has_waiters.store(true, Ordering::SeqCst);
    }

    #[inline]
    pub fn notify(&self) {
        if self.has_waiters.load(Ordering::SeqCst) {
            self.wake_all();
        }
    }

    /// Like `notify`, for a change that is not ordered with the waiters' check. The lock orders them.
    #[cold]
    pub fn wake_all(&self) {
        let mut waiters = self.waiters.lock();
        self.has_waiters.store(false, Ordering::SeqCst);
        let woken = std::mem::take(&mut *waiters);
        drop(waiters);
        for waiter in woken {
            let waker = waiter.0.lock().take();
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }
}

/// A waker that unparks this thread.
pub(crate) fn thread_waker() -> Waker {
    Arc::new(Unparker(thread::current())).into()
}

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

//! Threads that do work for the event loop, and wake it with each result.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::network::poller::Waker;
use crate::sync::locked;

type Task<T> = Box<dyn FnOnce() -> T + Send>;

/// A thread starts only once there is work for it, and ends after this is dropped. A task must not panic.
pub(super) struct Workers<T> {
    name: &'static str,
    max_threads: usize,
    thread_count: usize,
    /// The tasks whose results have not been taken.
    unfinished_count: usize,
    tasks: Sender<Task<T>>,
    queue: Arc<Mutex<Receiver<Task<T>>>>,
    result_sender: Sender<T>,
    results: Receiver<T>,
    waker: Waker,
}

impl<T: Send + 'static> Workers<T> {
    pub fn new(name: &'static str, max_threads: usize, waker: Waker) -> Self {
        let (tasks, queue) = mpsc::channel();
        let (result_sender, results) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        Self {
            name,
            max_threads,
            thread_count: 0,
            unfinished_count: 0,
            tasks,
            queue,
            result_sender,
            results,
            waker,
        }
    }

    /// Fails only if there is no thread, and the system grants none.
    pub fn submit(&mut self, task: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
        if self.thread_count <= self.unfinished_count && self.thread_count < self.max_threads {
            match self.spawn() {
                Ok(()) => self.thread_count += 1,
                Err(cause) if self.thread_count == 0 => return Err(cause),
                Err(_) => {}
            }
        }
        self.tasks.send(Box::new(task)).expect("this holds the receiver too");
        self.unfinished_count += 1;
        Ok(())
    }

    /// Whether a task would start at once.
    pub fn has_room(&self) -> bool {
        self.unfinished_count < self.max_threads
    }

    #[inline]
    pub fn take_result(&mut self) -> Option<T> {
        if self.unfinished_count == 0 {
            return None;
        }
        let result = self.results.try_recv().ok()?;
        self.unfinished_count -= 1;
        Some(result)
    }

    /// A task must be unfinished.
    pub fn wait_for_result(&mut self) -> T {
        self.unfinished_count -= 1;
        self.results.recv().expect("this holds a sender too")
    }

    fn spawn(&self) -> io::Result<()> {
        let queue = self.queue.clone();
        let results = self.result_sender.clone();
        let waker = self.waker.clone();
        let next_task = move || locked(&queue).recv().ok();
        thread::Builder::new().name(self.name.into()).spawn(move || {
            while next_task().is_some_and(|task| results.send(task()).is_ok()) {
                waker.wake();
            }
        })?;
        Ok(())
    }
}

/// Turns a panic into an error, so that a fault in one command does not end the server.
pub(super) fn catch_panic<T, E: From<sealstone::Error>>(
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let message = "the server has met a fault of its own; please report it";
        Err(sealstone::Error::new(sealstone::ErrorKind::Indeterminate, message).into())
    })
}

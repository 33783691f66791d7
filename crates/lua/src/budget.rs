//! Counts the time and memory of a run.
//!
//! The first failure is kept until the next run starts, and every later check fails with it. That is why a script
//! gains nothing by catching the error.

use std::cell::Cell;
use std::ops::Deref;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::invocation::Failure;

/// Below this limit no table can reach 2^26 entries, at which Lua would raise an error in a call from Rust.
const MAX_MEMORY_BYTES: usize = 1 << 30;

/// A step is about the work of looking at one byte.
const STEPS_BETWEEN_CLOCK_READS: usize = 4096;

pub struct Budget {
    started: Cell<Instant>,
    time: Cell<Duration>,
    steps: Cell<usize>,
    memory_bytes: Cell<usize>,
    /// The size of Lua's heap, including garbage.
    heap_bytes: Cell<usize>,
    heap_bytes_at_start: Cell<usize>,
    /// All that the run has added to the heap, whether freed since or not.
    allocated_bytes: Cell<usize>,
    /// The size of all `Buffer`s.
    buffer_bytes: Cell<usize>,
    failure: Cell<Option<Failure>>,
}

impl Budget {
    pub fn unlimited() -> Self {
        Self {
            started: Cell::new(Instant::now()),
            time: Cell::new(Duration::MAX),
            steps: Cell::default(),
            memory_bytes: Cell::new(MAX_MEMORY_BYTES),
            heap_bytes: Cell::default(),
            heap_bytes_at_start: Cell::default(),
            allocated_bytes: Cell::default(),
            buffer_bytes: Cell::default(),
            failure: Cell::default(),
        }
    }

    pub fn start(&self, time: Duration, memory_bytes: usize) {
        self.started.set(Instant::now());
        self.time.set(time);
        self.memory_bytes.set(memory_bytes.min(MAX_MEMORY_BYTES));
        self.heap_bytes_at_start.set(self.heap_bytes.get());
        self.allocated_bytes.set(0);
        self.failure.set(None);
    }

    /// Ends the run.
    pub fn fail(&self, failure: Failure) -> Error {
        let first = self.failure.get().unwrap_or(failure);
        self.failure.set(Some(first));
        Error::Fatal(first)
    }

    pub fn check_failure(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(Error::Fatal(failure)))
    }

    pub fn elapsed(&self) -> Duration {
        self.started.get().elapsed()
    }

    pub fn check_clock(&self) -> Result<()> {
        if self.elapsed() > self.time.get() {
            return Err(self.fail(Failure::OutOfTime));
        }
        self.check_failure()
    }

    /// Counts work that is done in Rust, where Lua's hook does not run.
    pub fn spend(&self, steps: usize) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() < STEPS_BETWEEN_CLOCK_READS {
            return self.check_failure();
        }
        self.steps.set(0);
        self.check_clock()
    }

    /// Fails if one value of this size would exceed the limit.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > self.memory_bytes.get() {
            return Err(self.fail(Failure::OutOfMemory));
        }
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes.get()
    }

    /// How much the heap has grown in this run.
    pub fn used_bytes(&self) -> usize {
        self.heap_bytes.get().saturating_sub(self.heap_bytes_at_start.get())
    }

    pub fn allocated_bytes(&self) -> usize {
        self.allocated_bytes.get()
    }

    pub fn is_over_limit(&self) -> bool {
        self.used_bytes() > self.memory_bytes.get()
    }

    /// Whether the heap may grow by `bytes`. Lua 5.1 cannot collect while it allocates, so there is room for as much
    /// garbage as the limit allows of live values.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used_bytes().saturating_add(bytes) <= 2 * self.memory_bytes.get()
    }

    pub fn record_resize(&self, old_bytes: usize, new_bytes: usize) {
        self.heap_bytes.set(self.heap_bytes.get() - old_bytes + new_bytes);
        self.allocated_bytes
            .set(self.allocated_bytes.get().saturating_add(new_bytes.saturating_sub(old_bytes)));
    }
}

/// Bytes that are built outside Lua's heap. The memory limit bounds the sum of all buffers, since the functions that
/// hold them can be nested.
pub struct Buffer<'a> {
    bytes: Vec<u8>,
    budget: &'a Budget,
}

impl<'a> Buffer<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { bytes: Vec::new(), budget }
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.charge(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub fn append_zeros(&mut self, count: usize) -> Result<()> {
        self.charge(count)?;
        self.bytes.resize(self.bytes.len() + count, 0);
        Ok(())
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        let total = self.budget.buffer_bytes.get().saturating_add(bytes);
        self.budget.check_size(total)?;
        self.budget.spend(1 + bytes)?;
        self.budget.buffer_bytes.set(total);
        Ok(())
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.budget.buffer_bytes.set(self.budget.buffer_bytes.get() - self.bytes.len());
    }
}

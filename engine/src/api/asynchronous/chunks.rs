//! Reads a blocking iterator in chunks on the pool, for the streams of a scan.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use sealstone_platform::Result;

use super::cancellation::CancelledCommits;
use super::pool::DropOnPool;
use crate::types::cursor::Direction;
use crate::types::fetch::{KeyOnly, WithValue};
use crate::{Entry, Iter};

/// Each later chunk is twice as long as the one before, so a short scan reads little.
const FIRST_CHUNK_ENTRIES: usize = 16;
const MAX_CHUNK_ENTRIES: usize = 1024;
/// A chunk ends with the entry that takes it to this size.
const MAX_CHUNK_BYTES: usize = 256 << 10;

/// Runs on the pool and gives the iterator: a new one, or the one that the last chunk left.
pub(super) type IterSource = Box<dyn FnOnce() -> Result<Iter> + Send>;
type Step = fn(&mut Iter, Direction) -> Option<Result<Entry>>;

pub(super) struct ChunkedScan {
    cancelled_commits: CancelledCommits,
    direction: Direction,
    step: Step,
    next_chunk_entries: usize,
    /// Entries that have been read and not yet yielded.
    buffered: VecDeque<Result<Entry>>,
    /// Set while no chunk is being read and more entries may follow.
    source: Option<IterSource>,
    /// Set while a chunk is being read. If `source` is not set either, nothing is left to read.
    pending_chunk: Option<Pin<Box<dyn Future<Output = Result<Chunk>> + Send>>>,
}

/// The outcome of one read on the pool.
struct Chunk {
    entries: VecDeque<Result<Entry>>,
    /// `None` if the iterator has ended.
    rest: Option<DropOnPool<Iter>>,
}

impl ChunkedScan {
    pub fn new(cancelled_commits: &CancelledCommits, source: IterSource) -> Self {
        Self {
            cancelled_commits: cancelled_commits.clone(),
            direction: Direction::Forward,
            step: Iter::step_entry::<WithValue>,
            next_chunk_entries: FIRST_CHUNK_ENTRIES,
            buffered: VecDeque::new(),
            source: Some(source),
            pending_chunk: None,
        }
    }

    pub fn reverse(&mut self) {
        assert!(!self.has_begun(), "a stream that has begun cannot turn round");
        self.direction = match self.direction {
            Direction::Forward => Direction::Backward,
            Direction::Backward => Direction::Forward,
        };
    }

    /// Has the iterator passed through `narrow` before it is read.
    pub fn narrow(&mut self, narrow: impl FnOnce(Iter) -> Result<Iter> + Send + 'static) {
        assert!(!self.has_begun(), "a stream that has begun cannot change its range");
        let source = self.source.take().expect("it has not begun");
        self.source = Some(Box::new(move || narrow(source()?)));
    }

    /// Later chunks have empty values.
    pub fn skip_values(&mut self) {
        self.step = Iter::step_entry::<KeyOnly>;
    }

    pub fn end(&mut self) {
        self.buffered.clear();
        self.source = None;
        self.pending_chunk = None;
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Entry>>> {
        if self.buffered.is_empty()
            && let Some(source) = self.source.take()
        {
            self.start_chunk(source);
        }
        if let Some(pending_chunk) = &mut self.pending_chunk {
            let outcome = ready!(pending_chunk.as_mut().poll(context));
            self.finish_chunk(outcome);
        }
        Poll::Ready(self.buffered.pop_front())
    }

    fn has_begun(&self) -> bool {
        self.next_chunk_entries != FIRST_CHUNK_ENTRIES
    }

    fn start_chunk(&mut self, source: IterSource) {
        let max_entries = self.next_chunk_entries;
        self.next_chunk_entries = MAX_CHUNK_ENTRIES.min(2 * max_entries);
        let Self { direction, step, .. } = *self;
        let read = move || Ok(read_chunk(source()?, max_entries, direction, step));
        let cancelled_commits = self.cancelled_commits.clone();
        self.pending_chunk =
            Some(Box::pin(async move { cancelled_commits.wait_and_run(read).await? }));
    }

    fn finish_chunk(&mut self, outcome: Result<Chunk>) {
        self.pending_chunk = None;
        match outcome {
            Ok(Chunk { entries, rest }) => {
                self.buffered = entries;
                if let Some(iter) = rest {
                    self.source = Some(Box::new(move || Ok(iter.into_inner())));
                }
            }
            Err(error) => self.buffered.push_back(Err(error)),
        }
    }
}

fn read_chunk(mut iter: Iter, max_entries: usize, direction: Direction, step: Step) -> Chunk {
    let mut entries = VecDeque::new();
    let mut bytes = 0;
    while entries.len() < max_entries && bytes < MAX_CHUNK_BYTES {
        let Some(entry) = step(&mut iter, direction) else { return Chunk { entries, rest: None } };
        if let Ok(Entry { key, value, .. }) = &entry {
            bytes += key.len() + value.len();
        }
        entries.push_back(entry);
    }
    Chunk { entries, rest: Some(DropOnPool::new(iter)) }
}

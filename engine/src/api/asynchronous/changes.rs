//! The change feed as a stream, and the asynchronous calls that give its cursors.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use sealstone_platform::{Error, Result};

use super::db::AsyncDb;
use super::keyspace::AsyncKeyspace;
use super::pool::{DropOnPool, run_blocking};
use crate::{ChangeCursor, Changes, Commit, Db, Replica};

/// The change feed for async code: the counterpart of [`Changes`], and with the same errors.
///
/// It reads on the blocking pool, but holds no thread while it waits for a commit. As a [`Stream`] it ends
/// after an error, and on a read-only handle at the last commit.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path();
/// # let key = sealstone::RootKey::generate()?;
/// let db = sealstone::Db::builder().retain_changes(256 << 20).open_async(path, key).await?;
/// let mut jobs = db.changes(&db.change_cursor().await?).await?.prefix("job/");
/// db.put("job/1", "resize").await?;
/// assert_eq!(jobs.try_next().await?.unwrap().changes().len(), 1);
/// # db.close().await
/// # }).unwrap();
/// ```
#[doc(alias("AsyncChanges", "CDC", "watch", "subscribe"))]
#[must_use = "a stream reads nothing until it is polled"]
pub struct ChangeStream {
    state: State,
    /// The position at which the feed last went to the pool. `None` until it has.
    left_at: Option<ChangeCursor>,
    has_ended: bool,
}

enum State {
    Idle(Box<DropOnPool<Changes>>),
    /// The read only fills the feed's buffer, and is kept here. So a cancelled poll loses nothing.
    Reading(Pin<Box<dyn Future<Output = Result<Read>> + Send>>),
    /// The pool has refused the feed, which is gone.
    Lost(Error),
}

struct Read {
    changes: Box<DropOnPool<Changes>>,
    outcome: Result<()>,
}

impl AsyncDb {
    /// Returns the position after the last visible commit. See [`Db::change_cursor`].
    pub async fn change_cursor(&self) -> Result<ChangeCursor> {
        self.run(Db::change_cursor).await
    }

    /// Returns the position before the oldest commit that is retained.
    pub async fn oldest_change_cursor(&self) -> Result<ChangeCursor> {
        self.run(Db::oldest_change_cursor).await
    }

    /// Streams the commits after `cursor` in all keyspaces, unlike [`AsyncKeyspace::changes`]. See
    /// [`Db::changes`].
    #[doc(alias("watch", "subscribe"))]
    pub async fn changes(&self, cursor: &ChangeCursor) -> Result<ChangeStream> {
        let cursor = cursor.clone();
        self.run(move |db| db.changes(&cursor).map(ChangeStream::from)).await
    }
}

impl AsyncKeyspace {
    /// Like [`AsyncDb::changes`], for this keyspace alone.
    #[doc(alias("watch", "subscribe"))]
    pub async fn changes(&self, cursor: &ChangeCursor) -> Result<ChangeStream> {
        let cursor = cursor.clone();
        self.read(move |keyspace| keyspace.changes(&cursor).map(ChangeStream::from)).await
    }
}

impl Replica {
    /// Like [`Replica::changes`], as a stream. The stream has no timer. So a replica without
    /// [background threads](crate::Builder::background_threads) needs calls of [`Replica::refresh`].
    pub async fn changes_async(&self, cursor: &ChangeCursor) -> Result<ChangeStream> {
        let replica = self.clone();
        let cursor = cursor.clone();
        run_blocking(move || replica.changes(&cursor).map(ChangeStream::from)).await?
    }
}

/// The stream goes on where the feed is, and keeps its filters.
impl From<Changes> for ChangeStream {
    fn from(changes: Changes) -> Self {
        let state = State::Idle(Box::new(DropOnPool::new(changes)));
        Self { state, left_at: None, has_ended: false }
    }
}

impl ChangeStream {
    /// Keeps only the changes to the keyspace called `name`. See [`Changes::keyspace`].
    ///
    /// # Panics
    /// If the stream has begun to read.
    pub fn keyspace(self, name: impl AsRef<str>) -> Self {
        self.into_unread().keyspace(name).into()
    }

    /// Keeps only the changes to keys that begin with `prefix`. See [`Changes::prefix`].
    ///
    /// # Panics
    /// If the stream has begun to read.
    #[doc(alias("watch_prefix"))]
    pub fn prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        self.into_unread().prefix(prefix).into()
    }

    /// Returns the position from which a new feed would go on as this one does. See [`Changes::cursor`].
    pub fn cursor(&self) -> ChangeCursor {
        match &self.state {
            State::Idle(changes) => changes.cursor(),
            State::Reading(_) | State::Lost(_) => self.left_at.clone().expect("it has left"),
        }
    }

    /// Waits for the next commit. It gives `None` only on a read-only
    /// handle, and may be called again after an error.
    ///
    /// It is cancel-safe: if the future is dropped, no commit is lost.
    #[doc(alias = "next")]
    pub async fn try_next(&mut self) -> Result<Option<Commit>> {
        std::future::poll_fn(|context| self.poll_commit(context)).await
    }

    /// Returns the next commit, or `None` if every visible one has been yielded. It is cancel-safe too.
    pub async fn next_ready(&mut self) -> Result<Option<Commit>> {
        if let Some(commit) = self.finish_read().await?.take_ready() {
            return Ok(Some(commit));
        }
        self.start_read();
        Ok(self.finish_read().await?.take_ready())
    }

    async fn finish_read(&mut self) -> Result<&mut Changes> {
        std::future::poll_fn(|context| self.poll_idle(context).map_ok(drop)).await?;
        let State::Idle(changes) = &mut self.state else { unreachable!("the read has ended") };
        Ok(changes)
    }

    fn poll_commit(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Commit>>> {
        loop {
            let changes = ready!(self.poll_idle(context))?;
            if let Some(commit) = changes.take_ready() {
                return Poll::Ready(Ok(Some(commit)));
            }
            if !changes.must_gather() && !changes.poll_ready(context.waker()) {
                return if changes.is_fixed() { Poll::Ready(Ok(None)) } else { Poll::Pending };
            }
            self.start_read();
        }
    }

    /// Gives the feed once any read on the pool has ended.
    fn poll_idle(&mut self, context: &mut Context<'_>) -> Poll<Result<&mut Changes>> {
        if let State::Reading(read) = &mut self.state {
            match ready!(read.as_mut().poll(context)) {
                Ok(Read { changes, outcome }) => {
                    self.state = State::Idle(changes);
                    outcome?;
                }
                Err(error) => self.state = State::Lost(error),
            }
        }
        Poll::Ready(match &mut self.state {
            State::Idle(changes) => Ok(changes),
            State::Lost(error) => Err(error.clone()),
            State::Reading(_) => unreachable!("the read has ended"),
        })
    }

    fn start_read(&mut self) {
        self.left_at = Some(self.cursor());
        let placeholder = State::Reading(Box::pin(std::future::pending()));
        let State::Idle(mut changes) = std::mem::replace(&mut self.state, placeholder) else {
            unreachable!("only an idle feed starts a read")
        };
        self.state = State::Reading(Box::pin(run_blocking(move || {
            // The runtime may have no timer, so this short sleep is the pool's.
            changes.gather(Duration::MAX);
            let outcome = changes.fill();
            Read { changes, outcome }
        })));
    }

    fn into_unread(self) -> Changes {
        match self.state {
            State::Idle(changes) if self.left_at.is_none() => changes.into_inner(),
            _ => panic!("a stream that has begun cannot change its filter"),
        }
    }
}

impl Stream for ChangeStream {
    type Item = Result<Commit>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let item = ready!(self.poll_commit(context)).transpose();
        self.has_ended = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

impl fmt::Debug for ChangeStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChangeStream").finish_non_exhaustive()
    }
}

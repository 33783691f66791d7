//! The handle of a change feed, and the calls that give its cursors.

use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use sealstone_platform::{Error, ErrorKind, Result};

use super::db::Db;
use super::keyspace::{Keyspace, Scope};
use super::replica::Replica;
use super::snapshot::Snapshot;
use crate::feed::{ChangeCursor, Commit, FeedPosition, FeedReader, FeedSource, Filter};
use crate::store::{ReplicaState, Store};
use crate::sync::{Waiter, thread_waker};
use crate::types::sequence::Sequence;
use crate::types::span::Span;

/// A reader that has caught up lets commits gather for this long. Waking it for each would slow the writers.
const GATHER_TIME: Duration = Duration::from_millis(1);

/// The change feed: every commit after a cursor, whole, in order and once, as soon as it is visible.
///
/// As an iterator it **waits** for the next commit. It ends after an error, and on a read-only handle
/// at the last commit. It holds no writer up, and keeps the store open but no file in place.
///
/// ```
/// # use sealstone::{ChangeKind, Db, MemoryStorage, RootKey};
/// let builder = Db::builder().retain_changes(256 << 20);
/// let db = builder.open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let mut changes = db.changes(&db.change_cursor()?)?;
/// db.batch().put("a", "1").delete("b").commit()?;
///
/// let commit = changes.next().unwrap()?;
/// assert_eq!(commit.changes()[1].kind, ChangeKind::Delete { key: "b".into() });
/// let saved = commit.cursor().to_string();
/// assert!(db.changes(&saved.parse()?)?.next_ready()?.is_none());
/// # Ok::<(), sealstone::Error>(())
/// ```
///
/// # Errors
/// `Lagged` if the next commit is no longer [retained](crate::Builder::retain_changes), `Tampered` if its
/// log is damaged, and `Closed`. No error loses the position, so [`Changes::next_ready`] may be called again.
#[doc(alias("CDC", "watch", "subscribe", "get_updates_since", "Subscriber"))]
#[must_use = "a feed reads nothing until it is asked to"]
pub struct Changes {
    origin: Origin,
    reader: FeedReader,
    /// Commits that have been read ahead.
    ready: VecDeque<Commit>,
    /// While there are any, the position before them.
    yielded: FeedPosition,
    /// When a read last came to the end of the visible commits.
    caught_up_at: Option<Instant>,
    waiter: Arc<Waiter>,
    has_ended: bool,
}

enum Origin {
    Store(Arc<Store>),
    Replica(Arc<ReplicaState>),
}

impl Db {
    /// The position after the last visible commit. To copy the store and then follow it, use
    /// [`Snapshot::change_cursor`].
    ///
    /// # Errors
    /// `InvalidInput` unless the store [retains changes](crate::Builder::retain_changes).
    pub fn change_cursor(&self) -> Result<ChangeCursor> {
        let store = self.store();
        let visible = store.tree.visible();
        Ok(store.feed_position(|_| Ok(visible))?.cursor())
    }

    /// The position before the oldest commit that is retained.
    pub fn oldest_change_cursor(&self) -> Result<ChangeCursor> {
        Ok(self.store().feed_position(|state| Ok(state.feed.start))?.cursor())
    }

    /// The commits after `cursor`, in all keyspaces.
    ///
    /// # Errors
    /// `Rollback` for a cursor of another store, or of a history that this one does not have. That includes
    /// commits which were visible and then lost in a crash, as those of a weaker
    /// [durability](crate::Durability) than `Disk` can be.
    #[doc(alias("watch", "subscribe", "get_updates_since"))]
    pub fn changes(&self, cursor: &ChangeCursor) -> Result<Changes> {
        let store = self.store();
        let position = store.position_of(cursor, store.tree.visible())?;
        Ok(Changes::new(Origin::Store(store.clone()), position))
    }
}

impl Keyspace {
    /// Like [`Db::changes`], for this keyspace alone. See [`Changes::keyspace`].
    pub fn changes(&self, cursor: &ChangeCursor) -> Result<Changes> {
        let position = self.store.position_of(cursor, self.store.tree.visible())?;
        Ok(Changes::new(Origin::Store(self.store.clone()), position).keyspace(self.name()))
    }
}

impl Snapshot {
    /// The position after the last commit that this snapshot sees. A copy of the snapshot and the changes
    /// from this cursor fit together without a gap.
    pub fn change_cursor(&self) -> Result<ChangeCursor> {
        let Scope::Snapshot(snapshot) = &self.default.scope else { unreachable!("it is one") };
        Ok(self.default.store.feed_position(|_| Ok(snapshot.moment.sequence))?.cursor())
    }
}

impl Replica {
    /// Like [`Db::changes`]. It yields each commit once a refresh has shown that, and the error of a
    /// refresh that has failed.
    ///
    /// # Errors
    /// Also `Unavailable` if the cursor is ahead of what the replica can show yet.
    pub fn changes(&self, cursor: &ChangeCursor) -> Result<Changes> {
        let position_in = |store: &Store| store.position_of(cursor, store.tree.visible());
        let position = position_in(&self.0.latest().store).or_else(|_| {
            self.0.refresh()?;
            let store = &self.0.latest().store.clone();
            position_in(store).map_err(|error| match store.position_of(cursor, Sequence::LATEST) {
                Ok(_) => ahead_of_replica(),
                Err(_) => error,
            })
        })?;
        Ok(Changes::new(Origin::Replica(self.0.clone()), position))
    }
}

impl Changes {
    fn new(origin: Origin, position: FeedPosition) -> Self {
        Self {
            origin,
            reader: FeedReader::new(
                position.clone(),
                Filter { keyspace_names: Vec::new(), keys: Span::ALL },
            ),
            ready: VecDeque::new(),
            yielded: position,
            caught_up_at: None,
            waiter: Arc::default(),
            has_ended: false,
        }
    }

    /// Keeps only the changes to the keyspace called `name`, and leaves out the commits that have none. It
    /// goes by the name, so it also follows a keyspace that is dropped and created again.
    pub fn keyspace(mut self, name: impl AsRef<str>) -> Self {
        self.forget_read_ahead();
        self.reader.filter.keyspace_names.push(name.as_ref().into());
        self
    }

    /// Keeps only the changes to keys that begin with `prefix`, and those to whole keyspaces. Ranges are
    /// cut to the prefix.
    #[doc(alias("watch_prefix"))]
    pub fn prefix(mut self, prefix: impl AsRef<[u8]>) -> Self {
        self.forget_read_ahead();
        let keys = &mut self.reader.filter.keys;
        *keys = keys.intersect(&Span::with_prefix(prefix.as_ref()));
        self
    }

    /// The position from which a new feed would go on as this one does. It also moves over commits that
    /// were left out, so store it now and then if few pass a filter.
    pub fn cursor(&self) -> ChangeCursor {
        self.reached().cursor()
    }

    /// The next commit, or `None` if every visible one has been yielded. It does not wait for one.
    pub fn next_ready(&mut self) -> Result<Option<Commit>> {
        self.fill()?;
        Ok(self.take_ready())
    }

    /// The next commit, or `None` if there is none within `timeout`.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Commit>> {
        if !self.ready.is_empty() {
            return self.next_ready();
        }
        let began = Instant::now();
        let remaining = || timeout.saturating_sub(began.elapsed());
        loop {
            self.gather(remaining());
            let commit = self.next_ready()?;
            if commit.is_some() || remaining().is_zero() || self.is_fixed() {
                return Ok(commit);
            }
            if !self.must_gather() {
                self.sleep(remaining());
            }
        }
    }

    /// Reads ahead, unless commits are ready.
    pub(super) fn fill(&mut self) -> Result<()> {
        if !self.ready.is_empty() {
            return Ok(());
        }
        self.yielded = self.reader.position.clone();
        let outcome = self.read_ahead();
        // An error comes again once the commits before it have been yielded.
        if self.ready.is_empty() { outcome } else { Ok(()) }
    }

    /// The next commit that has been read ahead. This never blocks.
    pub(super) fn take_ready(&mut self) -> Option<Commit> {
        let commit = self.ready.pop_front()?;
        self.yielded = commit.position.clone();
        Some(commit)
    }

    /// Whether the reader has just caught up. It must then gather and read again before it asks to be woken.
    pub(super) fn must_gather(&self) -> bool {
        self.caught_up_at.is_some()
    }

    /// Sleeps for the rest of [`GATHER_TIME`], up to `limit`.
    pub(super) fn gather(&mut self, limit: Duration) {
        if let Some(caught_up_at) = self.caught_up_at.take() {
            std::thread::sleep(GATHER_TIME.saturating_sub(caught_up_at.elapsed()).min(limit));
        }
    }

    /// Whether it reads a read-only handle, which shows one state for as long as it lives.
    pub(super) fn is_fixed(&self) -> bool {
        matches!(&self.origin, Origin::Store(store) if store.is_read_only())
    }

    /// Whether a read has something new to look at. If not, `waker` is woken once it has.
    pub(crate) fn poll_ready(&self, waker: &Waker) -> bool {
        let sequence = self.reached().sequence;
        match &self.origin {
            Origin::Store(store) => store.tree.poll_after(sequence, &self.waiter, waker),
            Origin::Replica(replica) => replica.poll_after(sequence, &self.waiter, waker),
        }
    }

    fn sleep(&self, timeout: Duration) {
        if self.poll_ready(&thread_waker()) {
            return;
        }
        if let Origin::Replica(replica) = &self.origin
            && let Some(interval) = replica.manual_refresh_interval
        {
            std::thread::park_timeout(interval.min(timeout));
            // The next read reports a failure.
            let _ = replica.refresh();
        } else {
            std::thread::park_timeout(timeout);
        }
    }

    /// Reads until a commit passes the filter, or up to the last that was visible at the call.
    fn read_ahead(&mut self) -> Result<()> {
        let mut store = self.origin.store();
        store.health().check_open()?;
        if self.reader.position.sequence >= store.tree.visible() {
            return self.origin.check_can_advance();
        }

        let last = store.last_in_feed(self.reader.position.sequence)?;
        while self.ready.is_empty() && self.reader.position.sequence < last {
            if let Err(error) = self.reader.read(&*store, last, &mut self.ready) {
                store = self.store_without_last_log(&error)?.ok_or(error)?;
            }
        }
        if self.reader.position.sequence == last {
            self.caught_up_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Nothing keeps a log in place for a reader. If the one that has failed it has been dropped or
    /// replaced meanwhile, this returns the store in which to look again.
    fn store_without_last_log(&self, error: &Error) -> Result<Option<Arc<Store>>> {
        let is_file_fault = matches!(error.kind(), ErrorKind::Tampered | ErrorKind::Io);
        let Some(log) = self.reader.last_log.filter(|_| is_file_fault) else { return Ok(None) };
        if let Origin::Replica(replica) = &self.origin {
            replica.refresh()?;
        }
        let store = self.origin.store();
        if self.is_fixed() {
            return store.files().explain_missing_log(log).map_or(Ok(None), Err);
        }
        let is_live = store.read_feed(|state, _| state.is_live(log))?;
        Ok((!is_live).then_some(store))
    }

    fn reached(&self) -> &FeedPosition {
        if self.ready.is_empty() { &self.reader.position } else { &self.yielded }
    }

    fn forget_read_ahead(&mut self) {
        self.reader.position = self.reached().clone();
        self.ready.clear();
    }
}

impl Origin {
    fn store(&self) -> Arc<Store> {
        match self {
            Self::Store(store) => store.clone(),
            Self::Replica(replica) => replica.latest().store.clone(),
        }
    }

    /// Fails if waiting for another commit would be in vain for now.
    fn check_can_advance(&self) -> Result<()> {
        match self {
            Self::Store(store) => store.health().check_writable(),
            Self::Replica(replica) if replica.last_error().is_some() => replica.refresh(),
            Self::Replica(_) => Ok(()),
        }
    }
}

fn ahead_of_replica() -> Error {
    let message = "the cursor is ahead of the replica; try again once the writer has written and \
                   anchored its commits. If it has, the store was rolled back";
    Error::new(ErrorKind::Unavailable, message)
}

impl Iterator for Changes {
    type Item = Result<Commit>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let item = self.next_timeout(Duration::MAX).transpose();
        self.has_ended = !matches!(item, Some(Ok(_)));
        item
    }
}

impl FusedIterator for Changes {}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sequence = self.reached().sequence.0;
        f.debug_struct("Changes").field("sequence", &sequence).finish_non_exhaustive()
    }
}

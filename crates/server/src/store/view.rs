//! Reads through the layers, and writes into the open one.

use std::cell::{Cell, OnceCell};
use std::iter;
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use sealstone::{Db, Error, ErrorKind, Estimate, Keyspace, MAX_KEY_BYTES, Result};

use super::keyspace::KeyspaceId;
use super::merge::merge;
use super::snapshot::{Snapshot, Source};
use super::span::{Direction, Span};
use super::string_cache::StringCache;
use super::value::{Millis, Value, to_millis};
use super::write_set::{Deletion, KeyspaceWrites, WriteSet};
use crate::abort::{Abort, Outcome};

/// A span with more keys than this is emptied by a range delete.
const MAX_POINT_DELETES: usize = 256;
/// A shorter value is copied, since it would keep the whole buffer of its request alive.
const MIN_SHARED_VALUE_BYTES: usize = 16 << 10;
/// Reading this much of a value takes about as long as reading a small entry.
const BYTES_PER_STEP: usize = 1 << 10;
/// Open writes beyond this are committed without waiting for more.
const GROUP_BYTES: usize = 4 << 20;

/// Keys and their values.
pub(crate) type Entries<'a> = Box<dyn Iterator<Item = Outcome<(Bytes, Bytes)>> + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetch {
    /// The values may be left empty.
    Keys,
    Values,
}

pub(crate) struct View {
    source: Source,
    /// It is taken at the first read after [`View::refresh`].
    snapshot: OnceCell<Result<Snapshot>>,
    cache: Option<StringCache>,
    committing: Option<Arc<WriteSet>>,
    open: WriteSet,
    is_in_doubt: bool,
    /// While this is set, any write fails with [`Abort::WritesPaused`].
    pub are_writes_paused: bool,
    dependence: Cell<Dependence>,
    /// The work of all commands so far. A step is about as much as reading an entry.
    steps: Cell<u64>,
    /// What the present command may take `steps` to.
    max_steps: u64,
}

/// What the commands since [`View::begin`] have touched.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Dependence {
    Nothing,
    Snapshot,
    UncommittedWrites,
}

impl View {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            snapshot: OnceCell::new(),
            cache: None,
            committing: None,
            open: WriteSet::default(),
            is_in_doubt: false,
            are_writes_paused: false,
            dependence: Cell::new(Dependence::Nothing),
            steps: Cell::new(0),
            max_steps: u64::MAX,
        }
    }

    /// Caches up to `bytes` of strings. A replica's change without its knowing, so it caches none.
    pub fn with_cache(mut self, bytes: usize) -> Self {
        self.cache =
            (bytes > 0 && self.source.replica().is_none()).then(|| StringCache::new(bytes));
        self
    }

    /// A view of what has been committed by now, for another thread.
    pub fn committed(&self) -> Result<Self> {
        let view = Self::new(self.source.clone());
        view.snapshot()?;
        Ok(view)
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    #[inline]
    pub fn db(&self) -> Result<&Db> {
        Ok(&self.snapshot()?.db)
    }

    /// Lets go of the snapshot. The next read sees the latest commit, and the present time.
    #[inline]
    pub fn refresh(&mut self) {
        self.snapshot.take();
    }

    /// The store's time. It stands still until [`View::refresh`].
    pub fn now(&self) -> Result<Millis> {
        self.snapshot()?.time()
    }

    /// The time for what does not expire. In an enclave without a clock, it is the host's.
    pub fn wall_time(&self) -> Millis {
        self.now().unwrap_or_else(|_| to_millis(SystemTime::now()))
    }

    /// Begins a command, a transaction or a script.
    #[inline]
    pub fn begin(&mut self, max_steps: usize) {
        self.dependence.set(Dependence::Nothing);
        self.max_steps = self.steps().saturating_add(max_steps as u64);
    }

    /// Keeps the writes since [`View::begin`].
    #[inline]
    pub fn keep(&mut self) {
        self.open.set_savepoint();
    }

    /// Undoes the writes since [`View::begin`].
    pub fn roll_back(&mut self) {
        self.open.roll_back();
    }

    #[inline]
    pub fn has_touched_store(&self) -> bool {
        self.dependence.get() >= Dependence::Snapshot
    }

    #[inline]
    pub fn has_touched_uncommitted_writes(&self) -> bool {
        self.dependence.get() == Dependence::UncommittedWrites
    }

    pub fn has_uncommitted_writes(&self) -> bool {
        !self.open.is_empty() || self.committing.as_ref().is_some_and(|writes| !writes.is_empty())
    }

    #[inline]
    pub fn has_open_writes(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether the open writes should be committed before another command runs.
    #[inline]
    pub fn is_full(&self) -> bool {
        let max_bytes = |db: &Db| GROUP_BYTES.min(db.limits().batch_bytes / 16);
        let Source::Store(Ok(db)) = &self.source else { return false };
        self.has_open_writes() && self.open.bytes() >= max_bytes(db)
    }

    /// Returns the open writes for the caller to commit. No other commit may be under way.
    pub fn begin_commit(&mut self) -> Arc<WriteSet> {
        self.committing.insert(Arc::new(std::mem::take(&mut self.open))).clone()
    }

    /// For a commit that has succeeded.
    pub fn end_commit(&mut self) {
        if let (Some(writes), Some(cache)) = (self.committing.take(), &mut self.cache) {
            cache.apply(&writes);
        }
        self.refresh();
    }

    /// For a commit that has failed. The open writes go too, since they may rest on it.
    pub fn discard_uncommitted_writes(&mut self) {
        self.is_in_doubt |= self.committing.take().is_some_and(|writes| !writes.is_empty());
        self.open = WriteSet::default();
        self.refresh();
    }

    /// Whether a commit has failed, and may yet take effect.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Call this when a sync has succeeded that began after the last failure.
    pub fn end_doubt(&mut self) {
        self.is_in_doubt = false;
        if let Some(cache) = &mut self.cache {
            cache.clear();
        }
        self.refresh();
    }

    #[inline]
    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    /// Counts work that is about as much as reading `count` entries. It fails if the command has done too much.
    #[inline]
    pub fn step(&self, count: usize) -> Outcome {
        self.count_steps(count);
        if self.steps() > self.max_steps { Err(Abort::TooSlow) } else { Ok(()) }
    }

    /// Like [`View::step`], for going once over `bytes`.
    #[inline]
    pub fn step_over(&self, bytes: usize) -> Outcome {
        self.step(1 + bytes / BYTES_PER_STEP)
    }

    /// For work that has been done, and would be lost by moving the command now.
    #[inline]
    pub fn count_steps(&self, count: usize) {
        self.steps.set(self.steps().saturating_add(count as u64));
    }

    #[inline]
    pub fn get(&self, id: KeyspaceId, key: &[u8]) -> Outcome<Option<Value>> {
        if let Some(value) = self.uncommitted(id, key)? {
            return Ok(value.cloned());
        }
        let Some(cache) = self.cache_for(id)? else { return self.get_stored(id, key) };
        if let Some(value) = self.cached(cache, id, key)? {
            return Ok(value);
        }
        let value = self.get_stored(id, key)?;
        cache.insert(id, key, value.as_ref());
        Ok(value)
    }

    /// Like [`View::get`] without the deadline, which is a little faster.
    #[inline]
    pub fn get_bytes(&self, id: KeyspaceId, key: &[u8]) -> Outcome<Option<Bytes>> {
        if self.cache.is_some() && StringCache::holds_keyspace(id) {
            return Ok(self.get(id, key)?.map(|value| value.bytes));
        }
        if let Some(value) = self.uncommitted(id, key)? {
            return Ok(value.map(|value| value.bytes.clone()));
        }
        let Some(keyspace) = self.keyspace_with(id, key)? else { return Ok(None) };
        Ok(keyspace.get(key)?.inspect(|value| self.count_steps(value.len() / BYTES_PER_STEP)))
    }

    /// A hint that these keys are about to be read.
    pub fn prefetch(&self, id: KeyspaceId, keys: &[impl AsRef<[u8]>]) {
        if let Some(cache) = &self.cache {
            cache.prefetch(id, keys);
        }
        // The reads themselves report any failure.
        if let Ok(Some(keyspace)) = self.keyspace(id) {
            keyspace.prefetch(keys);
        }
    }

    /// It does not read the value.
    #[inline]
    pub fn contains(&self, id: KeyspaceId, key: &[u8]) -> Outcome<bool> {
        if let Some(value) = self.uncommitted(id, key)? {
            return Ok(value.is_some());
        }
        if let Some(cache) = self.cache_for(id)?
            && let Some(value) = self.cached(cache, id, key)?
        {
            return Ok(value.is_some());
        }
        let Some(keyspace) = self.keyspace_with(id, key)? else { return Ok(false) };
        Ok(keyspace.contains_key(key)?)
    }

    /// `None` if the key is absent or does not expire. It does not read the value.
    pub fn deadline(&self, id: KeyspaceId, key: &[u8]) -> Outcome<Option<Millis>> {
        if let Some(value) = self.uncommitted(id, key)? {
            return Ok(value.and_then(|value| value.deadline));
        }
        let Some(keyspace) = self.keyspace_with(id, key)? else { return Ok(None) };
        let Some(ttl) = keyspace.ttl(key)? else { return Ok(None) };
        Ok(Some(self.now()? + ttl.as_millis() as Millis))
    }

    /// About what the committed part of `span` holds. `None` if the store lacks the keyspace.
    pub fn estimate(&self, id: KeyspaceId, span: &Span) -> Outcome<Option<Estimate>> {
        Ok(self.keyspace(id)?.map(|keyspace| keyspace.estimate_range(span.bounds())).transpose()?)
    }

    pub fn scan(
        &self,
        id: KeyspaceId,
        span: Span,
        direction: Direction,
        fetch: Fetch,
    ) -> Entries<'_> {
        if span.is_empty() {
            return Box::new(iter::empty());
        }
        let stored = move |span| self.scan_snapshot(id, &span, direction, fetch);
        let committed = move |span| match &self.committing {
            Some(writes) => self.scan_layer(writes.keyspace(id), span, direction, stored),
            None => stored(span),
        };
        self.scan_layer(self.open.keyspace(id), span, direction, committed)
    }

    pub fn put(&mut self, id: KeyspaceId, key: Bytes, mut value: Value) -> Outcome {
        let limits = self.db()?.limits();
        check_size("key", key.len(), limits.key_bytes)?;
        check_size("value", value.bytes.len(), limits.value_bytes)?;
        if value.bytes.len() < MIN_SHARED_VALUE_BYTES && !value.bytes.is_unique() {
            value.bytes = Bytes::copy_from_slice(&value.bytes);
        }
        self.count_steps(value.bytes.len() / BYTES_PER_STEP);
        self.open.write(id, key, Some(value));
        self.after_write()
    }

    pub fn delete(&mut self, id: KeyspaceId, key: Bytes) -> Outcome {
        check_size("key", key.len(), MAX_KEY_BYTES)?;
        self.open.write(id, key, None);
        self.after_write()
    }

    /// Deletes all that `span` holds, in constant time.
    pub fn delete_range(&mut self, id: KeyspaceId, span: Span) -> Outcome {
        // This keeps a keyspace from being created only to be emptied.
        let may_hold_keys = self.keyspace(id)?.is_some()
            || self.layers().any(|writes| !writes.keyspace(id).entries.is_empty());
        if span.is_empty() || !may_hold_keys {
            return Ok(());
        }
        for bound in <[_; 2]>::from(span.shortest_bounds()) {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                check_size("key", key.len(), MAX_KEY_BYTES)?;
            }
        }
        self.open.clear(id, span.clone(), Deletion::Range(span));
        self.after_write()
    }

    /// Like [`View::delete_range`], for a caller that knows all the `keys` that `span` holds.
    pub fn delete_keys(
        &mut self,
        id: KeyspaceId,
        span: Span,
        keys: impl Iterator<Item = Bytes>,
    ) -> Outcome {
        let keys = Vec::from_iter(keys.take(MAX_POINT_DELETES + 1));
        if keys.len() > MAX_POINT_DELETES {
            return self.delete_range(id, span);
        }
        if keys.is_empty() {
            return Ok(());
        }
        self.open.clear(id, span, Deletion::Keys(keys));
        self.after_write()
    }

    #[inline]
    fn after_write(&self) -> Outcome {
        if self.source.is_read_only() {
            return Err(Error::new(ErrorKind::ReadOnly, "the server has become a replica").into());
        }
        if self.is_in_doubt {
            return Err(Abort::StoreInDoubt);
        }
        if self.are_writes_paused {
            return Err(Abort::WritesPaused);
        }
        self.count_steps(1);
        self.dependence.set(Dependence::UncommittedWrites);
        check_size("commit", self.open.bytes(), self.db()?.limits().batch_bytes)
    }

    #[inline]
    fn snapshot(&self) -> Result<&Snapshot> {
        if self.dependence.get() == Dependence::Nothing {
            self.dependence.set(Dependence::Snapshot);
        }
        self.snapshot.get_or_init(|| Snapshot::take(&self.source)).as_ref().map_err(Error::clone)
    }

    #[inline]
    fn keyspace(&self, id: KeyspaceId) -> Result<Option<&Keyspace>> {
        self.snapshot()?.keyspace(id)
    }

    /// The keyspace, unless it cannot hold `key`.
    #[inline]
    fn keyspace_with(&self, id: KeyspaceId, key: &[u8]) -> Result<Option<&Keyspace>> {
        Ok(self.keyspace(id)?.filter(|_| key.len() <= MAX_KEY_BYTES))
    }

    fn get_stored(&self, id: KeyspaceId, key: &[u8]) -> Outcome<Option<Value>> {
        let Some(keyspace) = self.keyspace_with(id, key)? else { return Ok(None) };
        let Some(entry) = keyspace.get_entry(key)? else { return Ok(None) };
        self.count_steps(entry.value.len() / BYTES_PER_STEP);
        Ok(Some(Value { bytes: entry.value, deadline: entry.deadline.map(to_millis) }))
    }

    /// A commit that is in doubt may take effect at any time, unknown to the cache.
    #[inline]
    fn cache_for(&self, id: KeyspaceId) -> Result<Option<&StringCache>> {
        let is_usable =
            StringCache::holds_keyspace(id) && !self.is_in_doubt && self.snapshot()?.is_healthy;
        Ok(self.cache.as_ref().filter(|_| is_usable))
    }

    /// `None` if the store must be asked. That is so for an expired value too, since the store then records the time.
    #[inline]
    fn cached(
        &self,
        cache: &StringCache,
        id: KeyspaceId,
        key: &[u8],
    ) -> Result<Option<Option<Value>>> {
        match cache.get(id, key) {
            Some(Some(value)) if self.unless_expired(Some(&value))?.is_none() => Ok(None),
            found => Ok(found),
        }
    }

    /// The write sets, with the latest first.
    #[inline]
    fn layers(&self) -> impl Iterator<Item = &WriteSet> {
        iter::once(&self.open).chain(self.committing.as_deref())
    }

    /// `None` if the snapshot decides. Every point read begins here.
    #[inline]
    fn uncommitted(&self, id: KeyspaceId, key: &[u8]) -> Outcome<Option<Option<&Value>>> {
        self.step(1)?;
        let Some(value) = self.layers().find_map(|writes| writes.keyspace(id).get(key)) else {
            return Ok(None);
        };
        self.dependence.set(Dependence::UncommittedWrites);
        Ok(Some(self.unless_expired(value)?))
    }

    fn unless_expired<'a>(&self, value: Option<&'a Value>) -> Result<Option<&'a Value>> {
        match value.and_then(|value| value.deadline) {
            Some(deadline) if deadline <= self.now()? => Ok(None),
            _ => Ok(value),
        }
    }

    fn scan_snapshot(
        &self,
        id: KeyspaceId,
        span: &Span,
        direction: Direction,
        fetch: Fetch,
    ) -> Entries<'_> {
        let entries = match self.keyspace(id) {
            Ok(Some(keyspace)) => keyspace.range(span.bounds()),
            Ok(None) => return Box::new(iter::empty()),
            Err(error) => return Box::new(iter::once(Err(error.into()))),
        };
        let counted = move |entry: Result<(Bytes, Bytes)>| {
            let (key, value) = entry?;
            self.step_over(value.len())?;
            Ok((key, value))
        };
        match fetch {
            Fetch::Values => directed(entries.map(counted), direction),
            Fetch::Keys => {
                let keys = entries.keys().map(|key| Ok((key?, Bytes::new())));
                directed(keys.map(counted), direction)
            }
        }
    }

    /// The entries of `below`, as `writes` has changed them.
    fn scan_layer<'a>(
        &'a self,
        writes: &'a KeyspaceWrites,
        span: Span,
        direction: Direction,
        below: impl Fn(Span) -> Entries<'a> + 'a,
    ) -> Entries<'a> {
        let gaps = writes.cleared.gaps(&span);
        let own = writes.entries.range::<[u8], _>(span.bounds());
        if own.clone().next().is_none() && gaps.first() == Some(&span) {
            return below(span);
        }

        self.dependence.set(Dependence::UncommittedWrites);
        let own = own.map(|(key, write)| {
            let value = self.unless_expired(write.value.as_ref())?;
            Ok((key.clone(), value.map(|value| value.bytes.clone())))
        });
        let below = directed(gaps.into_iter(), direction).flat_map(below);
        let below = below.map(|entry| entry.map(|(key, value)| (key, Some(value))));
        let merged = merge(directed(own, direction), below, direction);
        Box::new(
            merged.filter_map(|entry| entry.map(|(key, value)| Some((key, value?))).transpose()),
        )
    }
}

fn directed<'a, T>(
    items: impl DoubleEndedIterator<Item = T> + 'a,
    direction: Direction,
) -> Box<dyn Iterator<Item = T> + 'a> {
    match direction {
        Direction::Forward => Box::new(items),
        Direction::Backward => Box::new(items.rev()),
    }
}

#[inline]
fn check_size(what: &str, bytes: usize, limit: usize) -> Outcome {
    if bytes <= limit {
        return Ok(());
    }
    let message =
        format!("a {what} of {bytes} bytes is over the limit of {limit}; nothing was written");
    Err(Error::new(ErrorKind::InvalidInput, message).into())
}

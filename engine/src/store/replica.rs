//! A replica's state: the read-only store of its last refresh, and the thread that refreshes it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, Guard};
use sealstone_platform::{Error, ErrorKind, KeyProvider, Result, Storage};

use super::read_only::ReadOnly;
use super::shared::{Access, Store};
use crate::feed::Bookmarks;
use crate::manifest::{KeyspaceMeta, LoadedManifest};
use crate::options::Options;
use crate::recovery::{OpenReport, TrustOptions};
use crate::replica::{FollowedState, Follower};
use crate::storage::{FileName, Files, MissingFileExplainer};
use crate::sync::{Lock, Signal, Waiter, rank};
use crate::table::TableContext;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::version::LsmTree;

pub(crate) struct ReplicaState {
    follower: Lock<Follower, { rank::REPLICA }>,
    context: Arc<TableContext>,
    /// Replaced only under the follower's lock.
    latest: ArcSwap<Refreshed>,
    last_error: Lock<Option<Error>>,
    /// Notified after each refresh.
    refreshed: Signal,
    /// How often whoever waits for commits must refresh it, if it has no thread for that.
    pub manual_refresh_interval: Option<Duration>,
    /// Zero means no limit.
    max_lag: Duration,
    /// Dropping it ends the thread.
    _stop: mpsc::Sender<()>,
}

/// The outcome of one refresh.
pub(crate) struct Refreshed {
    /// It shares its files with those of other refreshes, so closing it does nothing.
    pub store: Arc<Store>,
    pub default_keyspace: Arc<KeyspaceMeta>,
    manifest: Arc<LoadedManifest>,
    /// How many later commits have been read, which wait for the anchor.
    pub unanchored: u64,
    pub began: Instant,
}

/// A missing table is tampering only if the manifest, read after it went missing, still lists it.
struct ReplicaExplainer(Weak<ReplicaState>);

impl ReplicaState {
    pub fn open(
        storage: Box<dyn Storage>,
        provider: Box<dyn KeyProvider>,
        options: Options,
        trust: TrustOptions,
    ) -> Result<Arc<Self>> {
        let context = TableContext::new(Files::with_budget(storage, options.budget), &options)?;
        let mut follower = Follower::new(context.clone(), options.clone(), trust, provider)?;
        let first = Refreshed::read(&mut follower, &context, Arc::default())?;

        let (stop, stopped) = mpsc::channel();
        let replica = Arc::new(Self {
            follower: Lock::new(follower),
            context,
            latest: ArcSwap::from_pointee(first),
            last_error: Lock::default(),
            refreshed: Signal::default(),
            manual_refresh_interval: (options.background_threads == 0)
                .then_some(options.upkeep_interval),
            max_lag: options.replica_lag,
            _stop: stop,
        });
        replica
            .context
            .files
            .set_missing_file_explainer(ReplicaExplainer(Arc::downgrade(&replica)));
        if options.background_threads > 0 {
            start_thread(Arc::downgrade(&replica), options.upkeep_interval, stopped)?;
        }
        Ok(replica)
    }

    pub fn location(&self) -> &str {
        self.context.files.location()
    }

    pub fn latest(&self) -> Guard<Arc<Refreshed>> {
        self.latest.load()
    }

    pub fn last_error(&self) -> Option<Error> {
        self.last_error.lock().clone()
    }

    /// The outcome of the last refresh. If that is too long ago, it refreshes first, unless the last
    /// attempt has failed.
    pub fn latest_within_lag(&self) -> Result<Guard<Arc<Refreshed>>> {
        let latest = self.latest();
        if self.max_lag.is_zero() || latest.began.elapsed() <= self.max_lag {
            return Ok(latest);
        }

        let failure = self.last_error().or_else(|| self.refresh().err());
        let Some(cause) = failure else { return Ok(self.latest()) };
        let message =
            format!("the replica is over {:?} behind, because of this: {cause}", self.max_lag);
        Err(cause.leading_to(cause.kind(), message))
    }

    /// Whether it shows a commit after `sequence`, or has failed to refresh. If not, `waker` is woken
    /// after the next refresh.
    pub fn poll_after(&self, sequence: Sequence, waiter: &Arc<Waiter>, waker: &Waker) -> bool {
        self.refreshed.register(waiter, waker);
        // Each refresh takes the error's lock after it has stored its state, and before it notifies.
        self.last_error().is_some() || self.latest().store.tree.visible() > sequence
    }

    pub fn refresh(&self) -> Result<()> {
        let outcome = self.replace_latest();
        self.refreshed.notify();
        outcome
    }

    fn replace_latest(&self) -> Result<()> {
        let mut follower = self.follower.lock();
        let bookmarks = self.latest().store.bookmarks.clone();
        match Refreshed::read(&mut follower, &self.context, bookmarks) {
            Ok(refreshed) => {
                self.latest.store(Arc::new(refreshed));
                *self.last_error.lock() = None;
                Ok(())
            }
            Err(error) => {
                *self.last_error.lock() = Some(error.clone());
                tracing::warn!(store = self.location(), %error, "the replica falls behind");
                Err(error)
            }
        }
    }
}

impl Refreshed {
    fn read(
        follower: &mut Follower,
        context: &Arc<TableContext>,
        bookmarks: Arc<Bookmarks>,
    ) -> Result<Self> {
        let began = Instant::now();
        let FollowedState { manifest, version, visible, last_seen, time, replayed_logs } =
            follower.advance()?;
        let tree = Arc::new(LsmTree::new(version, visible, time, context.clone()));
        let epoch = manifest.state.lineage.current().map_or(0, |epoch| epoch.number);
        let report = OpenReport { epoch, sequence: visible.0, ..OpenReport::default() };
        let read_only = ReadOnly {
            manifest: manifest.clone(),
            wals: replayed_logs,
            anchor: None,
            is_replica: true,
        };
        let mut store = Store::new(tree, report, Access::ReadOnly(read_only));
        store.bookmarks = bookmarks;
        let store = Arc::new(store);
        let default_keyspace = manifest.state.keyspaces[&KeyspaceId::DEFAULT].clone();
        Ok(Self { store, default_keyspace, manifest, unanchored: last_seen.0 - visible.0, began })
    }
}

impl MissingFileExplainer for ReplicaExplainer {
    fn explain_missing_file(&self, name: FileName) -> Option<Error> {
        let message = format!(
            "the writer has deleted {name} since the replica's state was taken; read a later one, or \
             raise the writer's replica_lag"
        );
        let outdated = Error::new(ErrorKind::Unavailable, message);
        let Some(replica) = self.0.upgrade() else { return Some(outdated) };

        let is_live = || replica.latest().manifest.state.is_live(name);
        if !is_live() {
            return Some(outdated);
        }
        if let Err(error) = replica.refresh() {
            return Some(error);
        }
        if is_live() { None } else { Some(outdated) }
    }
}

/// The thread ends when the sender of `stopped` is dropped.
fn start_thread(
    replica: Weak<ReplicaState>,
    interval: Duration,
    stopped: mpsc::Receiver<()>,
) -> Result<()> {
    let refresh_until_stopped = move || {
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            if let Some(replica) = replica.upgrade() {
                // The error is logged, and kept for readers.
                let _ = replica.refresh();
            }
        }
    };
    let builder = std::thread::Builder::new().name("sealstone-replica".into());
    if let Err(cause) = builder.spawn(refresh_until_stopped) {
        let message =
            format!("cannot start the replica's thread: {cause}; set background_threads to 0");
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    Ok(())
}

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::meters::Meters;
use super::snapshots::Snapshots;
use super::{Space, View};
use crate::base::keyspace::KeyspaceId;
use crate::base::lock::Lock;
use crate::base::sequence::{Sequence, Watermark};
use crate::table::TableContext;

/// The readable state of a store.
///
/// A read without a snapshot takes the view first and `visible` second. The other way round, a
/// compaction in between could drop the version that the older sequence needs.
pub(crate) struct Tree {
    /// `None` once the store is closed.
    view: ArcSwapOption<View>,
    view_change: Lock<()>,
    backlog: AtomicUsize,
    pub meters: Meters,
    pub visible: Watermark,
    pub snapshots: Snapshots,
    pub tables: Arc<TableContext>,
}

impl Tree {
    pub fn new(view: View, visible: Sequence, tables: Arc<TableContext>) -> Self {
        Self {
            backlog: AtomicUsize::new(backlog(&view)),
            meters: Meters::default(),
            view: ArcSwapOption::from_pointee(view),
            view_change: Lock::default(),
            visible: Watermark::new(visible),
            snapshots: Snapshots::default(),
            tables,
        }
    }

    /// Reads at `sequence`, or else at the latest visible commit.
    #[inline]
    pub fn get(
        &self,
        keyspace: KeyspaceId,
        key: &[u8],
        sequence: Option<Sequence>,
    ) -> Result<Option<Bytes>> {
        let view = self.view.load();
        let view = view.as_ref().ok_or_else(|| self.closed())?;
        view.space(keyspace)?.get(key, sequence.unwrap_or_else(|| self.visible.get()))
    }

    #[inline]
    pub fn space(&self, keyspace: KeyspaceId) -> Result<Arc<Space>> {
        self.view.load().as_ref().ok_or_else(|| self.closed())?.space(keyspace).cloned()
    }

    pub fn view(&self) -> Result<Arc<View>> {
        self.view.load_full().ok_or_else(|| self.closed())
    }

    /// The most runs that wait for compaction in any keyspace's level 0.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }

    pub fn change_view(&self, change: impl FnOnce(&mut View)) -> Result<()> {
        let _exclusive = self.view_change.lock();
        let mut view = View::clone(&*self.view()?);
        change(&mut view);
        self.backlog.store(backlog(&view), Ordering::Relaxed);
        self.view.store(Some(Arc::new(view)));
        Ok(())
    }

    /// Lets go of all memory and files.
    pub fn close(&self) {
        self.shut_out(self.closed());
    }

    /// Closes the tree, so that every call fails with `reason`.
    pub fn shut_out(&self, reason: Error) {
        self.tables.files.release(reason);
        let exclusive = self.view_change.lock();
        self.view.store(None);
        drop(exclusive);
        self.tables.open_files.clear();
        self.tables.index_cache.clear();
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.tables.files.check_held()
    }

    #[cold]
    pub fn closed(&self) -> Error {
        self.check_open().err().unwrap_or_else(|| {
            let location = self.tables.files.location();
            let message = format!("the store in {location} is closed; open it again");
            Error::new(ErrorKind::Closed, message)
        })
    }
}

fn backlog(view: &View) -> usize {
    view.spaces().map(|space| space.backlog()).max().unwrap_or(0)
}

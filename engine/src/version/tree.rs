use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use sealstone_platform::{Error, Result};

use super::View;
use super::snapshots::Snapshots;
use crate::base::lock::Lock;
use crate::base::sequence::{Sequence, Watermark};
use crate::storage::closed;
use crate::table::TableContext;

/// The readable state of a store.
///
/// A read without a snapshot takes the view first and `visible` second. The other way round, a
/// compaction in between could drop the version that the older sequence needs.
pub(crate) struct Tree {
    /// `None` once the store is closed.
    view: ArcSwapOption<View>,
    view_change: Lock<()>,
    level0_count: AtomicUsize,
    pub visible: Watermark,
    pub snapshots: Snapshots,
    pub tables: Arc<TableContext>,
}

impl Tree {
    pub fn new(view: View, visible: Sequence, tables: Arc<TableContext>) -> Self {
        Self {
            level0_count: AtomicUsize::new(view.levels.level0().len()),
            view: ArcSwapOption::from_pointee(view),
            view_change: Lock::default(),
            visible: Watermark::new(visible),
            snapshots: Snapshots::default(),
            tables,
        }
    }

    /// Reads at `sequence`, or else at the latest visible commit.
    #[inline]
    pub fn get(&self, key: &[u8], sequence: Option<Sequence>) -> Result<Option<Bytes>> {
        let view = self.view.load();
        let view = view.as_ref().ok_or_else(|| self.closed())?;
        view.get(key, sequence.unwrap_or_else(|| self.visible.get()))
    }

    pub fn view(&self) -> Result<Arc<View>> {
        self.view.load_full().ok_or_else(|| self.closed())
    }

    #[inline]
    pub fn level0_count(&self) -> usize {
        self.level0_count.load(Ordering::Relaxed)
    }

    pub fn change_view(&self, change: impl FnOnce(&mut View)) -> Result<()> {
        let _exclusive = self.view_change.lock();
        let mut view = View::clone(&*self.view()?);
        change(&mut view);
        self.level0_count.store(view.levels.level0().len(), Ordering::Relaxed);
        self.view.store(Some(Arc::new(view)));
        Ok(())
    }

    /// Lets go of all memory and files. Nothing may be changing the view.
    pub fn close(&self) {
        self.view.store(None);
        self.tables.files.release();
        self.tables.open_files.clear();
        self.tables.index_cache.clear();
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.tables.files.is_released() { Err(self.closed()) } else { Ok(()) }
    }

    #[cold]
    pub fn closed(&self) -> Error {
        closed(self.tables.files.location())
    }
}

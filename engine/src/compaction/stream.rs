//! Merges sorted inputs, and decides which entries a flush or a compaction keeps.
//!
//! The snapshots divide the sequence numbers into *stripes*. With snapshots at 10 and 20, stripe 0
//! is up to 10, stripe 1 is 11 to 20, and stripe 2 is the rest. A reader sees all of a stripe or
//! none of it, and every reader sees stripe 0. So:
//!
//! - Of a key's versions in one stripe, only the newest is kept.
//! - A version is dropped if a newer range tombstone of the same stripe covers it.
//! - In a bottommost merge, nothing older lies under stripe 0. Its tombstones have nothing left to
//!   hide and are dropped, and its puts get the sequence number 0, which takes less space.
//! - A flush drops a tombstone of stripe 0 if no table has a key range that it reaches into.
//! - A put that has expired for every reader is treated as a tombstone.
//!
//! A separated value stays in its value file, and only its pointer is written anew. Nothing counts
//! the pointers that are dropped: each table records what it points to, and the rest is garbage.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealstone_platform::Result;

use super::output::OutputTables;
use super::split_policy::SplitPolicy;
use super::tombstone_windows::{TombstoneSource, Window};
use crate::options::KeyspaceOptions;
use crate::read::{MergingCursor, SourceCursor};
use crate::storage::FileId;
use crate::table::{Table, TableFactory};
use crate::types::cursor::Traversal;
use crate::types::entry_kind::EntryKind;
use crate::types::range_tombstone::{Fragment, FragmentEnd};
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;
use crate::types::tombstone_layer::{TombstoneLayer, fragments};
use crate::version::Levels;

/// How much work is done between two calls of `checkpoint`. A smaller job is never abandoned.
const CHECKPOINT_BYTES: usize = 4 << 20;

/// The work that each entry counts as, besides its key and value.
const ENTRY_OVERHEAD_BYTES: usize = 64;

/// The settings of one flush or merge. Its subcompactions share them.
pub(super) struct CompactionStream<'a> {
    pub table_factory: TableFactory<'a>,
    pub keyspace: &'a KeyspaceOptions,
    /// Ascending. The list must be taken after the inputs were chosen: any snapshot that it lacks
    /// is then newer than all inputs, and needs only their newest versions.
    pub snapshots: Vec<Sequence>,
    /// See [`LsmTree::purge_time`](crate::version::LsmTree::purge_time).
    pub purge_time: Timestamp,
    /// Whether nothing older than the inputs exists for any of their keys.
    pub is_bottommost: bool,
    /// If it is known, the spans outside which nothing older than the inputs exists. They must come
    /// from [`Span::union`].
    pub older_spans: Option<&'a [Span]>,
    pub split_policy: &'a SplitPolicy,
    /// The keyspace's tables. They supply the value files that the inputs point into, and show what
    /// the outputs' range tombstones will free.
    pub levels: &'a Levels,
    /// The value files whose values are written anew.
    pub relocated: &'a BTreeSet<FileId>,
    /// Called from time to time. An error from it abandons the work.
    pub checkpoint: &'a (dyn Fn() -> Result<()> + Sync),
}

/// How far a stream has come.
#[derive(Default)]
struct Progress {
    key: Vec<u8>,
    /// The stripe of the previous entry. `None` before the first.
    stripe: Option<usize>,
    /// The work since the last checkpoint.
    work_bytes: usize,
}

impl CompactionStream<'_> {
    /// Writes what survives of the keys in `span` to new tables, and returns those in key order.
    ///
    /// `sources` must be newest first, and use [`Traversal::Everything`]. `tombstones` must have all
    /// their range tombstones that reach into `span`.
    pub fn run(
        &self,
        span: &Span,
        sources: Vec<SourceCursor>,
        mut tombstones: Vec<TombstoneSource>,
    ) -> Result<Vec<Arc<Table>>> {
        let covered_bytes = |layers: &[TombstoneLayer]| covered_bytes(self.levels, layers);
        let mut outputs = OutputTables::new(
            self.table_factory,
            self.keyspace,
            self.split_policy,
            span,
            &covered_bytes,
        );
        let start = span.seek_bound(Traversal::Everything);
        let mut cursor = MergingCursor::new(sources, Traversal::Everything, &start)?;
        let mut progress = Progress::default();

        let mut window_start = span.start.clone();
        loop {
            let stripe_of = |sequence| self.stripe_of(sequence);
            let window = Window::read(&mut tombstones, window_start, &span.end, stripe_of)?;
            outputs.add_tombstones(self.kept_tombstones(&window))?;
            self.count_work(&mut progress, window.memory_bytes())?;
            self.write_entries(&window, &mut cursor, &mut progress, &mut outputs)?;

            match window.span.end {
                KeyBound::Before(end) if span.end.is_after(&end) => window_start = end,
                _ => return outputs.finish(&self.levels.value_files),
            }
        }
    }

    /// Writes what survives of the entries in `window`.
    fn write_entries(
        &self,
        window: &Window,
        cursor: &mut MergingCursor,
        progress: &mut Progress,
        outputs: &mut OutputTables,
    ) -> Result<()> {
        while let Some(entry) = cursor.entry()
            && window.span.end.is_after(entry.key)
        {
            let is_new_key = progress.stripe.is_none() || entry.key != progress.key;
            if is_new_key {
                outputs.begin_key(entry.key)?;
                entry.key.clone_into(&mut progress.key);
            }
            let mut work_bytes = entry.key.len() + ENTRY_OVERHEAD_BYTES;

            let stripe = self.stripe_of(entry.sequence);
            let is_shadowed = !is_new_key && progress.stripe == Some(stripe);
            progress.stripe = Some(stripe);

            if !is_shadowed && !window.covers(entry.key, entry.sequence, stripe) {
                match entry.kind {
                    EntryKind::Put((), deadline) if deadline > self.purge_time => {
                        // True if every reader sees this entry or a newer one, and nothing lies under it.
                        let is_base_version = self.is_bottommost && stripe == 0;
                        let sequence =
                            if is_base_version { Sequence::ZERO } else { entry.sequence };
                        work_bytes +=
                            self.write_put(cursor, &progress.key, sequence, deadline, outputs)?;
                    }
                    EntryKind::Put(..) | EntryKind::Delete => {
                        if stripe > 0 || self.may_hide_key(entry.key) {
                            outputs.add(entry.key, entry.sequence, EntryKind::Delete)?;
                        }
                    }
                }
            }

            self.count_work(progress, work_bytes)?;
            cursor.advance()?;
        }
        Ok(())
    }

    /// Writes the cursor's entry, and returns how much of its value had to be read.
    #[inline]
    fn write_put(
        &self,
        cursor: &mut MergingCursor,
        key: &[u8],
        sequence: Sequence,
        deadline: Timestamp,
        outputs: &mut OutputTables,
    ) -> Result<usize> {
        let pointer = cursor.pointer().filter(|pointer| !self.relocated.contains(&pointer.file));
        let Some(pointer) = pointer else {
            let (_, value) = cursor.open()?;
            outputs.add(key, sequence, EntryKind::Put(value, deadline))?;
            return Ok(value.len());
        };

        // Each table has salts of its own, so a Merkle leaf must be hashed anew from the value.
        let value = if self.keyspace.proofs { Some(cursor.open()?.1) } else { None };
        outputs.add_pointer(key, sequence, deadline, pointer, value)?;
        Ok(value.map_or(0, <[u8]>::len))
    }

    /// The window's range tombstones, without those that have nothing left to hide.
    fn kept_tombstones(&self, window: &Window) -> Vec<TombstoneLayer> {
        let kept = window.layers().map(|(stripe, layer)| {
            let is_needed = |fragment: &Fragment| stripe > 0 || self.may_hide(*fragment);
            TombstoneLayer::from_sorted(layer.iter().filter(is_needed))
        });
        kept.filter(|layer| !layer.is_empty()).collect()
    }

    /// Whether anything older than the inputs may lie under `fragment`.
    fn may_hide(&self, fragment: Fragment) -> bool {
        let first_older = self.first_older_key_from(fragment.start);
        first_older.is_some_and(|key| fragment.end > FragmentEnd::Before(key))
    }

    fn may_hide_key(&self, key: &[u8]) -> bool {
        self.first_older_key_from(key) == Some(key)
    }

    /// The first key at or after `key` that may have a version older than the inputs.
    fn first_older_key_from<'k>(&'k self, key: &'k [u8]) -> Option<&'k [u8]> {
        if self.is_bottommost {
            return None;
        }
        let Some(spans) = self.older_spans else { return Some(key) };
        let next = spans.get(spans.partition_point(|span| !span.end.is_after(key)))?;
        Some(key.max(&next.start[..]))
    }

    #[inline]
    fn count_work(&self, progress: &mut Progress, bytes: usize) -> Result<()> {
        progress.work_bytes += bytes;
        if progress.work_bytes >= CHECKPOINT_BYTES {
            progress.work_bytes = 0;
            (self.checkpoint)()?;
        }
        Ok(())
    }

    #[inline]
    fn stripe_of(&self, sequence: Sequence) -> usize {
        self.snapshots.partition_point(|snapshot| *snapshot < sequence)
    }
}

/// The size of the last level's tables that lie wholly under one of these tombstones.
pub(super) fn covered_bytes(levels: &Levels, layers: &[TombstoneLayer]) -> u64 {
    let last_level = levels.last_level();
    if last_level.tables.is_empty() {
        return 0;
    }
    fragments(layers).map(|fragment| last_level.bytes_inside(&fragment.span())).sum()
}

//! Cuts a stream of entries and its range tombstones into tables.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use super::split_policy::SplitPolicy;
use crate::keys::FormatVersion;
use crate::options::KeyspaceOptions;
use crate::table::{Table, TableBuilder, TableFactory, ValuePointer, ValueSeparator};
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;
use crate::types::tombstone_layer::{LayerCutter, TombstoneLayer, join_pages};
use crate::version::ValueFiles;

/// A table that spans more tables of the next level than this would make its own compaction long.
const MAX_CROSSED_BOUNDARIES: usize = 16;

/// The most encoded range tombstones in one table. They are all in memory while it is written.
const MAX_TOMBSTONE_BYTES: usize = 2 << 20;
/// The same for format 1, which has them in the root. A reader holds that whole.
const MAX_ROOT_TOMBSTONE_BYTES: usize = 64 << 10;

/// Writes entries into tables that do not overlap. Each table also gets the parts of the range
/// tombstones that lie in its key range.
///
/// Add each window of range tombstones before the keys that are in it. For each key in ascending
/// order, call [`begin_key`](Self::begin_key), and then add the key's versions.
pub(crate) struct OutputTables<'a> {
    table_factory: TableFactory<'a>,
    keyspace: &'a KeyspaceOptions,
    /// The target size of a table.
    table_bytes: u64,
    /// Estimates how much of the last level a table's range tombstones will free.
    covered_bytes: &'a dyn Fn(&[TombstoneLayer]) -> u64,
    separator: ValueSeparator,

    /// The split policy's boundaries that the keys have not reached yet.
    boundaries_ahead: &'a [Bytes],
    /// How many boundaries lie inside the current table.
    crossed_boundaries: usize,

    /// The windows of range tombstones that may reach into the current table, ascending.
    tombstones: Vec<Vec<TombstoneLayer>>,
    tombstone_cutter: LayerCutter,
    /// Keys before which a table must end, so that it has not too many tombstones. Ascending.
    tombstone_cuts: VecDeque<Bytes>,

    /// Where the current table's key range begins.
    current_start: Bytes,
    /// Where the last table's key range ends.
    end: KeyBound,
    /// `None` until the current table has something to hold, so that no table is empty.
    current: Option<TableBuilder>,
    finished: Vec<Arc<Table>>,
}

impl<'a> OutputTables<'a> {
    /// The entries and the range tombstones must lie in `span`.
    pub fn new(
        table_factory: TableFactory<'a>,
        keyspace: &'a KeyspaceOptions,
        split_policy: &'a SplitPolicy,
        span: &Span,
        covered_bytes: &'a dyn Fn(&[TombstoneLayer]) -> u64,
    ) -> Self {
        let budget = table_factory.options.budget;
        let tombstone_bytes = match table_factory.keyring.format() {
            FormatVersion::V1 => MAX_ROOT_TOMBSTONE_BYTES.min(budget.root_bytes()),
            _ => MAX_TOMBSTONE_BYTES.min(budget.table_tombstone_bytes()),
        };
        Self {
            table_factory,
            keyspace,
            table_bytes: split_policy.table_bytes,
            covered_bytes,
            separator: ValueSeparator::new(table_factory, keyspace),
            boundaries_ahead: &split_policy.boundaries,
            crossed_boundaries: 0,
            tombstones: Vec::new(),
            tombstone_cutter: LayerCutter::new(tombstone_bytes),
            tombstone_cuts: VecDeque::new(),
            current_start: span.start.clone(),
            end: span.end.clone(),
            current: None,
            finished: Vec::new(),
        }
    }

    /// `layers` must lie after the earlier tombstones, and after every key so far.
    pub fn add_tombstones(&mut self, layers: Vec<TombstoneLayer>) -> Result<()> {
        if layers.is_empty() {
            return Ok(());
        }
        self.make_remaining_cuts()?;
        let cuts = self.tombstone_cutter.cuts(&layers);
        self.tombstone_cuts.extend(cuts.into_iter().map(Bytes::copy_from_slice));
        self.tombstones.push(layers);
        Ok(())
    }

    /// Ends the current table if `key` should go into a new one. Call this only before a key's
    /// first version, so that its versions never span two tables.
    #[inline]
    pub fn begin_key(&mut self, key: &[u8]) -> Result<()> {
        while self.tombstone_cuts.front().is_some_and(|cut| **cut <= *key) {
            let cut = self.tombstone_cuts.pop_front().expect("there is one");
            self.cut_before(cut)?;
        }

        let ahead = self.boundaries_ahead;
        let just_crossed = ahead.iter().take_while(|boundary| ***boundary <= *key).count();
        self.boundaries_ahead = &ahead[just_crossed..];

        let Some(table) = &self.current else { return Ok(()) };
        self.crossed_boundaries += just_crossed;

        let bytes = table.file_bytes();
        let is_full = bytes >= self.table_bytes || table.is_index_full();
        let can_end_at_boundary = just_crossed > 0 && bytes >= self.table_bytes / 2;
        let is_too_wide =
            self.crossed_boundaries > MAX_CROSSED_BOUNDARIES && bytes >= self.table_bytes / 16;
        if is_full || can_end_at_boundary || is_too_wide {
            self.cut_before(Bytes::copy_from_slice(key))?;
        }
        Ok(())
    }

    /// Adds a version of the current key. A large value goes into a new value file.
    #[inline]
    pub fn add(&mut self, key: &[u8], sequence: Sequence, kind: EntryKind<&[u8]>) -> Result<()> {
        let table = open_table(&mut self.current, self.table_factory, self.keyspace)?;
        self.separator.add(self.table_factory, table, key, sequence, kind)
    }

    /// See [`TableBuilder::add_pointer`].
    pub fn add_pointer(
        &mut self,
        key: &[u8],
        sequence: Sequence,
        deadline: Timestamp,
        pointer: ValuePointer,
        value: Option<&[u8]>,
    ) -> Result<()> {
        let table = open_table(&mut self.current, self.table_factory, self.keyspace)?;
        table.add_pointer(key, sequence, deadline, pointer, value)
    }

    /// Writes the remaining range tombstones, and returns all tables in key order. Each gets the value
    /// files that it points into: the new ones, and those among `existing`.
    pub fn finish(mut self, existing: &ValueFiles) -> Result<Vec<Arc<Table>>> {
        self.make_remaining_cuts()?;
        self.finish_table(self.end.clone())?;

        let written = self.separator.finish()?;
        for table in &self.finished {
            table.attach_value_files(|id| written.get(&id).cloned().or_else(|| existing.file(id)));
        }
        Ok(self.finished)
    }

    fn make_remaining_cuts(&mut self) -> Result<()> {
        while let Some(cut) = self.tombstone_cuts.pop_front() {
            self.cut_before(cut)?;
        }
        Ok(())
    }

    fn cut_before(&mut self, next_start: Bytes) -> Result<()> {
        self.finish_table(KeyBound::Before(next_start.clone()))?;
        self.current_start = next_start;
        self.crossed_boundaries = 0;
        // Tables end only in the last window that has tombstones, or after it.
        self.tombstones.drain(..self.tombstones.len().saturating_sub(1));
        Ok(())
    }

    fn finish_table(&mut self, end: KeyBound) -> Result<()> {
        let span = Span { start: self.current_start.clone(), end };
        let tombstones = join_pages(self.tombstones.iter().map(Vec::as_slice), &span);
        if !tombstones.is_empty() {
            // Range tombstones need a table even where there is no entry.
            open_table(&mut self.current, self.table_factory, self.keyspace)?;
        }
        if let Some(builder) = self.current.take() {
            let covered_bytes = (self.covered_bytes)(&tombstones);
            self.finished.push(builder.finish(&tombstones, covered_bytes)?);
        }
        Ok(())
    }
}

/// The first call for a table creates its file.
#[inline]
fn open_table<'a>(
    current: &'a mut Option<TableBuilder>,
    table_factory: TableFactory,
    keyspace: &KeyspaceOptions,
) -> Result<&'a mut TableBuilder> {
    match current {
        Some(builder) => Ok(builder),
        empty => Ok(empty.insert(TableBuilder::create(table_factory, keyspace)?)),
    }
}

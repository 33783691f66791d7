//! A cursor over the tables of one sorted run.

use std::ops::Range;
use std::sync::Arc;

use sealstone_platform::Result;

use crate::table::{TableCursor, TableMeta, ValuePointer};
use crate::types::cursor::{Cursor, Entry, Traversal};
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::version::Run;

pub(crate) struct RunCursor {
    run: Arc<Run>,
    /// The tables that have not been opened yet.
    unvisited: Range<usize>,
    traversal: Traversal,
    /// `None` before the first seek and at the end.
    current: Option<OpenTable>,
}

struct OpenTable {
    /// The table's position in the run.
    index: usize,
    cursor: TableCursor,
}

impl RunCursor {
    /// Visits only the tables in `tables`.
    pub fn new(run: Arc<Run>, tables: Range<usize>, traversal: Traversal) -> Self {
        Self { run, unvisited: tables, traversal, current: None }
    }

    /// Tells the storage of the block that a first seek to `bound` would read.
    pub fn prefetch(&self, bound: &KeyBound) -> Result<()> {
        let mut tables = self.unvisited.clone();
        let first = if self.traversal.is_backward() { tables.next_back() } else { tables.next() };
        let Some(table) = first.map(|index| &self.run.tables[index]) else { return Ok(()) };
        if !table.is_prefetched() {
            return Ok(());
        }
        TableCursor::new(table.clone(), self.traversal)?.prefetch(bound)
    }

    pub fn has_nothing_after(&self, sequence: Sequence) -> bool {
        self.run.newest.min(self.traversal.visible()) <= sequence
    }

    #[inline]
    pub fn pointer(&self) -> Option<ValuePointer> {
        self.current.as_ref()?.cursor.pointer()
    }

    /// Where the traversal enters the next table that has a commit after `sequence`.
    fn start_of_newer_table(&self, sequence: Sequence) -> Option<KeyBound> {
        let mut metas = self.unvisited.clone().map(|index| &self.run.tables[index].meta);
        let is_newer = |meta: &&Arc<TableMeta>| meta.counts.newest > sequence;
        let meta =
            if self.traversal.is_backward() { metas.rfind(is_newer) } else { metas.find(is_newer) };
        Some(meta?.span.seek_bound(self.traversal))
    }

    /// The tables that may hold keys beyond `bound`.
    fn tables_beyond(&self, bound: &KeyBound) -> Range<usize> {
        if self.traversal.is_backward() {
            return 0..self.run.count_before(bound);
        }
        let count = self.run.tables.len();
        let first = bound.key().map_or(count, |key| self.run.first_reaching(key));
        first..count
    }

    /// Opens tables until one has an entry beyond `bound`.
    fn open_next_table(&mut self, bound: &KeyBound) -> Result<()> {
        self.current = None;
        let step = if self.traversal.is_backward() { Range::next_back } else { Range::next };
        while let Some(index) = step(&mut self.unvisited) {
            let mut cursor = TableCursor::new(self.run.tables[index].clone(), self.traversal)?;
            cursor.seek(bound)?;
            if cursor.entry().is_some() {
                self.current = Some(OpenTable { index, cursor });
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn cursor(&mut self) -> &mut TableCursor {
        &mut self.current.as_mut().expect("the cursor is on an entry").cursor
    }
}

impl Cursor for RunCursor {
    fn seek(&mut self, bound: &KeyBound) -> Result<()> {
        let beyond = self.tables_beyond(bound);
        self.unvisited = self.unvisited.start.max(beyond.start)..self.unvisited.end.min(beyond.end);

        if let Some(OpenTable { index, cursor }) = &mut self.current
            && beyond.contains(index)
        {
            cursor.seek(bound)?;
            if cursor.entry().is_some() {
                return Ok(());
            }
        }
        self.open_next_table(bound)
    }

    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.current.as_ref()?.cursor.entry()
    }

    #[inline]
    fn open(&mut self) -> Result<(&[u8], &[u8])> {
        self.cursor().open()
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        let cursor = self.cursor();
        cursor.advance()?;
        if cursor.entry().is_some() {
            return Ok(());
        }
        self.open_next_table(&Span::ALL.seek_bound(self.traversal))
    }

    fn skip_older(&mut self, bound: &KeyBound, sequence: Sequence) -> Result<u64> {
        let traversal = self.traversal;
        let mut steps = 0;
        while self.entry().is_some_and(|entry| traversal.is_older(entry, bound, sequence)) {
            if self.has_nothing_after(sequence) {
                self.seek(bound)?;
                break;
            }
            steps += self.cursor().skip_older(bound, sequence)?;
            if self.entry().is_none() {
                let newer = self.start_of_newer_table(sequence);
                self.current = None;
                self.seek(newer.as_ref().map_or(bound, |newer| traversal.nearer(newer, bound)))?;
            }
        }
        Ok(steps)
    }
}

//! A cursor over either a memtable or a sorted run.

use std::ops::Range;
use std::sync::Arc;

use sealstone_platform::Result;

use super::run_cursor::RunCursor;
use crate::memtable::{Memtable, MemtableCursor};
use crate::table::ValuePointer;
use crate::types::cursor::{Cursor, Entry, Traversal};
use crate::types::sequence::Sequence;
use crate::types::span::KeyBound;
use crate::version::Run;

/// One input of a merge. It is an enum, and not a trait object, so that calls for each entry are
/// inlined.
pub(crate) enum SourceCursor {
    Memtable(MemtableCursor),
    Run(RunCursor),
}

impl SourceCursor {
    pub fn memtable(memtable: &Arc<Memtable>, traversal: Traversal) -> Self {
        Self::Memtable(MemtableCursor::new(memtable.clone(), traversal))
    }

    /// Visits only the tables in `tables`.
    pub fn run(run: &Arc<Run>, tables: Range<usize>, traversal: Traversal) -> Self {
        Self::Run(RunCursor::new(run.clone(), tables, traversal))
    }

    /// Whether it is known that no entry is newer than `sequence`.
    pub fn has_nothing_after(&self, sequence: Sequence) -> bool {
        match self {
            Self::Memtable(_) => false,
            Self::Run(cursor) => cursor.has_nothing_after(sequence),
        }
    }

    /// Where the current entry's value is, if that is in a value file.
    #[inline]
    pub fn pointer(&self) -> Option<ValuePointer> {
        match self {
            Self::Memtable(_) => None,
            Self::Run(cursor) => cursor.pointer(),
        }
    }
}

impl Cursor for SourceCursor {
    fn seek(&mut self, bound: &KeyBound) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.seek(bound),
            Self::Run(cursor) => cursor.seek(bound),
        }
    }

    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        match self {
            Self::Memtable(cursor) => cursor.entry(),
            Self::Run(cursor) => cursor.entry(),
        }
    }

    #[inline]
    fn open(&mut self) -> Result<(&[u8], &[u8])> {
        match self {
            Self::Memtable(cursor) => cursor.open(),
            Self::Run(cursor) => cursor.open(),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.advance(),
            Self::Run(cursor) => cursor.advance(),
        }
    }

    fn skip_older(&mut self, bound: &KeyBound, sequence: Sequence) -> Result<u64> {
        match self {
            Self::Memtable(cursor) => cursor.skip_older(bound, sequence),
            Self::Run(cursor) => cursor.skip_older(bound, sequence),
        }
    }
}

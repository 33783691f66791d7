use std::ops::Range;
use std::sync::Arc;

use sealstone_platform::Result;

use super::run::{Run, RunCursor};
use crate::base::cursor::{Cursor, Entry, Walk};
use crate::base::span::Edge;
use crate::memtable::{Memtable, MemtableCursor};

/// One input of a merge.
pub(crate) enum Source {
    Memtable(MemtableCursor),
    Run(RunCursor),
}

impl Source {
    pub fn memtable(memtable: &Arc<Memtable>, walk: Walk) -> Self {
        Self::Memtable(MemtableCursor::new(memtable.clone(), walk))
    }

    pub fn run(run: &Arc<Run>, tables: Range<usize>, walk: Walk) -> Self {
        Self::Run(RunCursor::new(run.clone(), tables, walk))
    }
}

macro_rules! with_cursor {
    ($source:expr, $cursor:ident => $call:expr) => {
        match $source {
            Source::Memtable($cursor) => $call,
            Source::Run($cursor) => $call,
        }
    };
}

impl Cursor for Source {
    fn seek(&mut self, edge: &Edge) -> Result<()> {
        with_cursor!(self, cursor => cursor.seek(edge))
    }

    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        with_cursor!(self, cursor => cursor.entry())
    }

    #[inline]
    fn open(&mut self) -> Result<(&[u8], &[u8])> {
        with_cursor!(self, cursor => cursor.open())
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        with_cursor!(self, cursor => cursor.advance())
    }
}

use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use super::Rewrite;
use crate::base::span::{Edge, Span};
use crate::base::tombstones::Layer;
use crate::table::{Table, TableBuilder};

/// A table that spans more tables of the next level than this would make its own compaction long.
const MAX_CROSSED_BOUNDARIES: usize = 16;

/// Where a stream of entries is cut into tables.
pub(crate) struct Cuts {
    pub table_bytes: u64,
    /// Where the next level's tables start, ascending. Cutting there saves rewriting them twice.
    pub boundaries: Vec<Bytes>,
}

impl Cuts {
    pub const NONE: Self = Self { table_bytes: u64::MAX, boundaries: Vec::new() };
}

/// Writes entries into tables that do not overlap, each with its share of the range tombstones.
pub(super) struct Outputs<'a> {
    rewrite: &'a Rewrite<'a>,
    /// Those that the keys have not reached yet.
    boundaries: &'a [Bytes],
    crossed_boundaries: usize,
    /// Newest first.
    layers: &'a [Layer],
    /// Where the current table's share of the tombstones begins.
    start: Bytes,
    current: Option<TableBuilder>,
    finished: Vec<Arc<Table>>,
}

impl<'a> Outputs<'a> {
    pub fn new(rewrite: &'a Rewrite, layers: &'a [Layer], start: Bytes) -> Self {
        Self {
            rewrite,
            boundaries: &rewrite.cuts.boundaries,
            crossed_boundaries: 0,
            layers,
            start,
            current: None,
            finished: Vec::new(),
        }
    }

    /// Ends the current table if it is due. Call this only before a key's first version, so that
    /// its versions never span two tables.
    #[inline]
    pub fn begin_key(&mut self, key: &[u8]) -> Result<()> {
        let crossed = self.boundaries.iter().take_while(|boundary| ***boundary <= *key).count();
        self.boundaries = &self.boundaries[crossed..];
        let Some(bytes) = self.current.as_ref().map(TableBuilder::file_bytes) else {
            return Ok(());
        };
        self.crossed_boundaries += crossed;
        let table_bytes = self.rewrite.cuts.table_bytes;
        let is_due = bytes >= table_bytes
            || self.current.as_ref().is_some_and(TableBuilder::is_root_full)
            || crossed > 0 && bytes >= table_bytes / 2
            || self.crossed_boundaries > MAX_CROSSED_BOUNDARIES && bytes >= table_bytes / 16;
        if is_due {
            let next_start = Bytes::copy_from_slice(key);
            self.end_table(Edge::Before(next_start.clone()))?;
            (self.start, self.crossed_boundaries) = (next_start, 0);
        }
        Ok(())
    }

    #[inline]
    pub fn table(&mut self) -> Result<&mut TableBuilder> {
        match &mut self.current {
            Some(builder) => Ok(builder),
            empty => {
                Ok(empty
                    .insert(TableBuilder::create(self.rewrite.workshop, self.rewrite.keyspace)?))
            }
        }
    }

    pub fn finish(mut self, end: Edge) -> Result<Vec<Arc<Table>>> {
        self.end_table(end)?;
        Ok(self.finished)
    }

    fn end_table(&mut self, end: Edge) -> Result<()> {
        let share = Span { start: self.start.clone(), end };
        let clipped = self.layers.iter().map(|layer| layer.clip(&share));
        let layers: Vec<_> = clipped.filter(|layer| !layer.fragments().is_empty()).collect();
        if !layers.is_empty() {
            self.table()?;
        }
        if let Some(builder) = self.current.take() {
            let spans = layers.iter().flat_map(Layer::fragments).map(|fragment| &fragment.span);
            let covered_bytes = spans.map(|span| self.rewrite.last_level.bytes_inside(span)).sum();
            self.finished.push(builder.finish(&layers, covered_bytes)?);
        }
        Ok(())
    }
}

use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use crate::base::span::{Edge, Span};
use crate::base::tombstones::Layer;
use crate::keyring::Keyring;
use crate::table::{Table, TableBuilder, TableContext};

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
    context: &'a Arc<TableContext>,
    keyring: &'a Keyring,
    table_bytes: u64,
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
    pub fn new(
        context: &'a Arc<TableContext>,
        keyring: &'a Keyring,
        cuts: &'a Cuts,
        layers: &'a [Layer],
    ) -> Self {
        Self {
            context,
            keyring,
            table_bytes: cuts.table_bytes,
            boundaries: &cuts.boundaries,
            crossed_boundaries: 0,
            layers,
            start: Bytes::new(),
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
        let is_due = bytes >= self.table_bytes
            || crossed > 0 && bytes >= self.table_bytes / 2
            || self.crossed_boundaries > MAX_CROSSED_BOUNDARIES && bytes >= self.table_bytes / 16;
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
            empty => Ok(empty.insert(TableBuilder::create(self.context, self.keyring)?)),
        }
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Table>>> {
        self.end_table(Edge::End)?;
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
            self.finished.push(builder.finish(&layers)?);
        }
        Ok(())
    }
}

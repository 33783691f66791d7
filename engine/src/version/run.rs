//! A sorted run: tables in key order that do not overlap. Each level other than 0 is one.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use sealstone_platform::Result;
use sealstone_proof::format::{Roots, Subtree};
use sealstone_prover::MerkleTree;

use crate::table::{Table, TombstonePage};
use crate::types::fence_pointers::FencePointers;
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};

#[derive(Default)]
pub(crate) struct Run {
    pub tables: Box<[Arc<Table>]>,
    /// The first key of each table.
    starts: FencePointers,
    pub file_bytes: u64,
    /// The size of the tables and of the separated values that they point to.
    pub data_bytes: u64,
    /// The newest sequence in any of the tables.
    pub newest: Sequence,
    pub has_range_tombstones: bool,
    pub has_deadlines: bool,
    /// Built when a digest first asks for them.
    trees: OnceLock<Option<Arc<RunTrees>>>,
}

/// The two Merkle trees of a run.
pub(crate) struct RunTrees {
    pub range_tombstones: RunTree,
    pub entries: RunTree,
}

/// A Merkle tree whose leaves are the roots of the tables' own trees. It leaves out empty ones.
pub(crate) struct RunTree {
    pub merkle_tree: MerkleTree,
    pub tables: Vec<Arc<Table>>,
}

impl Run {
    pub fn new(mut tables: Vec<Arc<Table>>) -> Arc<Self> {
        tables.sort_by(|a, b| a.meta.span.start.cmp(&b.meta.span.start));
        let starts: Vec<_> = tables.iter().map(|table| &*table.meta.span.start).collect();
        Arc::new(Self {
            starts: FencePointers::new(&starts),
            file_bytes: tables.iter().map(|table| table.meta.file_bytes).sum(),
            data_bytes: tables.iter().map(|table| table.meta.data_bytes()).sum(),
            newest: tables.iter().map(|table| table.meta.counts.newest).max().unwrap_or_default(),
            has_range_tombstones: tables.iter().any(|table| table.meta.counts.range_tombstones > 0),
            has_deadlines: tables.iter().any(|table| table.meta.deadlines.is_some()),
            tables: tables.into(),
            trees: OnceLock::new(),
        })
    }

    /// The run's Merkle trees, or `None` if any table was written without its own.
    pub fn trees(&self) -> Option<&Arc<RunTrees>> {
        self.trees.get_or_init(|| self.build_trees().map(Arc::new)).as_ref()
    }

    fn build_trees(&self) -> Option<RunTrees> {
        Some(RunTrees {
            range_tombstones: self.build_tree(|roots| roots.range_tombstones)?,
            entries: self.build_tree(|roots| roots.entries)?,
        })
    }

    fn build_tree(&self, root_of: fn(&Roots) -> Subtree) -> Option<RunTree> {
        let mut roots = Vec::new();
        let mut tables = Vec::new();
        for table in &self.tables {
            let root = root_of(table.meta.roots.as_ref()?);
            if root.count > 0 {
                roots.push(root);
                tables.push(table.clone());
            }
        }
        Some(RunTree { merkle_tree: MerkleTree::new(roots), tables })
    }

    pub fn is_disjoint(&self) -> bool {
        self.tables.is_sorted_by(|a, b| !a.meta.span.end.is_after(&b.meta.span.start))
    }

    /// The table whose range covers `key`, if any.
    #[inline]
    pub fn table_for(&self, key: &[u8]) -> Option<&Table> {
        let table = &*self.tables[self.starts.rank(key).checked_sub(1)?];
        table.meta.span.end.is_after(key).then_some(table)
    }

    /// The range tombstones around `key`. `page` holds the result of the last call, if any, and is
    /// read anew only if it lacks the key.
    #[inline]
    pub fn turn_to_tombstone_page<'a>(
        &self,
        page: &'a mut Option<TombstonePage>,
        key: &[u8],
    ) -> Result<&'a TombstonePage> {
        page.take_if(|page| !page.span.contains(key));
        match page {
            Some(page) => Ok(page),
            none => Ok(none.insert(self.tombstone_page(key)?)),
        }
    }

    fn tombstone_page(&self, key: &[u8]) -> Result<TombstonePage> {
        if let Some(table) = self.table_for(key) {
            return table.tombstone_page(key);
        }
        // The key lies between two tables.
        let (before, after) = self.tables.split_at(self.starts.rank(key));
        let start = before.last().and_then(|table| table.meta.span.end.key()).unwrap_or_default();
        let end = after.first().map(|table| KeyBound::Before(table.meta.span.start.clone()));
        let span = Span { start: Bytes::copy_from_slice(start), end: end.unwrap_or(KeyBound::End) };
        Ok(TombstonePage { span, layers: Arc::default() })
    }

    /// The tables that overlap `span`, which must not be empty.
    pub fn overlapping(&self, span: &Span) -> Range<usize> {
        self.first_reaching(&span.start)..self.count_before(&span.end)
    }

    /// The size of the tables that lie wholly inside `span`, with their separated values.
    pub fn bytes_inside(&self, span: &Span) -> u64 {
        let metas = self.tables[self.overlapping(span)].iter().map(|table| &table.meta);
        let inside =
            metas.filter(|meta| span.start <= meta.span.start && meta.span.end <= span.end);
        inside.map(|meta| meta.data_bytes()).sum()
    }

    /// The first table that ends after `key`.
    pub fn first_reaching(&self, key: &[u8]) -> usize {
        self.tables.partition_point(|table| !table.meta.span.end.is_after(key))
    }

    /// How many tables start before `edge`.
    pub fn count_before(&self, edge: &KeyBound) -> usize {
        self.tables.partition_point(|table| edge.is_after(&table.meta.span.start))
    }
}

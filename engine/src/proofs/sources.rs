//! Implements the prover's [`Tree`] for the Merkle trees of a memtable and of a sorted run.

use sealstone_platform::Result;
use sealstone_prover::{Tree, Witness};

use crate::memtable::MemtableTrees;
use crate::table::TableProver;
use crate::version::{RunTree, RunTrees};

/// A memtable or a run as the prover takes it: the tree of range tombstones, and then that of
/// entries.
type Source<'a> = [Box<dyn Tree + 'a>; 2];

#[derive(Clone, Copy)]
enum TreeKind {
    Tombstones,
    Entries,
}

struct MemtableProver<'a> {
    trees: &'a MemtableTrees,
    kind: TreeKind,
}

struct RunProver<'a> {
    tree: &'a RunTree,
    kind: TreeKind,
    /// The table that was used last. It is kept because it holds a decoded block.
    last_table: Option<OpenTable<'a>>,
}

struct OpenTable<'a> {
    /// The table's position in the run's tree.
    number: usize,
    prover: TableProver<'a>,
}

pub(super) fn memtable_source(trees: &MemtableTrees) -> Source<'_> {
    [
        Box::new(MemtableProver { trees, kind: TreeKind::Tombstones }),
        Box::new(MemtableProver { trees, kind: TreeKind::Entries }),
    ]
}

pub(super) fn run_source(trees: &RunTrees) -> Source<'_> {
    [
        Box::new(RunProver::new(&trees.range_tombstones, TreeKind::Tombstones)),
        Box::new(RunProver::new(&trees.entries, TreeKind::Entries)),
    ]
}

impl Tree for MemtableProver<'_> {
    fn is_empty(&self) -> bool {
        let roots = self.trees.roots();
        match self.kind {
            TreeKind::Tombstones => roots.range_tombstones.count == 0,
            TreeKind::Entries => roots.entries.count == 0,
        }
    }

    fn rank(&mut self, key: &[u8]) -> Result<u64> {
        Ok(match self.kind {
            TreeKind::Tombstones => self.trees.rank_among_tombstones(key),
            TreeKind::Entries => self.trees.rank_among_entries(key),
        })
    }

    fn reveal(&mut self, witness: &mut Witness) -> Result<()> {
        match self.kind {
            TreeKind::Tombstones => self.trees.reveal_tombstones(witness),
            TreeKind::Entries => self.trees.reveal_entries(witness),
        }
    }
}

impl<'a> RunProver<'a> {
    fn new(tree: &'a RunTree, kind: TreeKind) -> Self {
        Self { tree, kind, last_table: None }
    }

    fn table(&mut self, number: usize) -> Result<&mut TableProver<'a>> {
        let table = match self.last_table.take() {
            Some(table) if table.number == number => table,
            _ => OpenTable { number, prover: TableProver::new(&self.tree.tables[number])? },
        };
        Ok(&mut self.last_table.insert(table).prover)
    }
}

impl Tree for RunProver<'_> {
    fn is_empty(&self) -> bool {
        self.tree.tables.is_empty()
    }

    fn rank(&mut self, key: &[u8]) -> Result<u64> {
        let started = self.tree.tables.partition_point(|table| *table.meta.span.start <= *key);
        let Some(number) = started.checked_sub(1) else { return Ok(0) };
        let in_table = match self.kind {
            TreeKind::Tombstones => self.table(number)?.rank_among_tombstones(key)?,
            TreeKind::Entries => self.table(number)?.rank_among_entries(key)?,
        };
        Ok(self.tree.merkle_tree.leaves_before(number) + in_table)
    }

    fn reveal(&mut self, witness: &mut Witness) -> Result<()> {
        self.tree.merkle_tree.reveal(witness, &mut |number, witness| match self.kind {
            TreeKind::Tombstones => self.table(number)?.reveal_tombstones(witness),
            TreeKind::Entries => self.table(number)?.reveal_entries(witness),
        })
    }
}

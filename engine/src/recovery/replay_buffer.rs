//! Holds the commits that are read back from the WALs.

use sealstone_platform::{Error, ErrorKind, Result};

use crate::compaction::write_replayed_tables;
use crate::manifest::ManifestState;
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::Files;
use crate::table::TableFactory;
use crate::types::limits::BATCH_OVERHEAD_BYTES;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::version::{PlacedTable, Version};

/// The commits that were read back from the WALs.
pub(crate) struct ReplayBuffer {
    /// The earlier commits, which outgrew the write buffer. No manifest names these tables yet.
    spilled: Vec<PlacedTable>,
    pub memtables: MemtableWriter,
    pub last_sequence: Sequence,
    /// The highest rank of any run in level 0, spilled or in the manifest.
    top_rank: Sequence,
    memory_limit: ReplayMemoryLimit,
}

impl ReplayBuffer {
    /// An empty buffer, and a version of `state`'s keyspaces without their tables.
    pub fn new(state: &ManifestState, options: &Options) -> (Self, Version) {
        let keyspaces = state.keyspaces.keys().copied();
        let mut version = Version::default();
        // The version gets empty memtables of its own, or it would keep the spilled ones in memory.
        version.set_keyspaces(&state.keyspaces, &MemtableWriter::new(0, keyspaces.clone()));

        let ranks = state.tables.values().map(|(position, _)| position.rank);
        let buffer = Self {
            spilled: Vec::new(),
            memtables: MemtableWriter::for_store(options, keyspaces),
            last_sequence: state.flushed,
            top_rank: ranks.max().unwrap_or_default(),
            memory_limit: ReplayMemoryLimit::default(),
        };
        (buffer, version)
    }

    /// `version` must have the mutation's keyspace. A read-only store never spills.
    pub fn apply(
        &mut self,
        table_factory: TableFactory,
        version: &Version,
        sequence: Sequence,
        mutation: Mutation,
    ) -> Result<()> {
        let options = table_factory.options;
        if !options.read_only && self.memtables.used_bytes() >= options.write_buffer_bytes {
            self.spill(table_factory, version)?;
            let keyspaces = self.memtables.memtables().keys().copied();
            self.memtables = MemtableWriter::for_store(options, keyspaces);
            self.memory_limit = ReplayMemoryLimit::default();
        }

        let files = &table_factory.context.files;
        self.memory_limit.apply(&mut self.memtables, files, sequence, mutation)?;
        self.last_sequence = sequence;
        Ok(())
    }

    /// All the commits, as tables that no manifest names yet.
    pub fn into_tables(
        mut self,
        table_factory: TableFactory,
        version: &Version,
    ) -> Result<Vec<PlacedTable>> {
        self.spill(table_factory, version)?;
        Ok(self.spilled)
    }

    fn spill(&mut self, table_factory: TableFactory, version: &Version) -> Result<()> {
        let memtables = self.memtables.memtables();
        // A bulk load that followed these commits may have a run already.
        self.top_rank = self.last_sequence.max(self.top_rank.next());
        let tables = write_replayed_tables(table_factory, version, memtables, self.top_rank)?;
        self.spilled.extend(tables);
        Ok(())
    }
}

/// Keeps replayed memtables within the budget of trusted memory. A reader cannot flush, so it fails if
/// a writer with larger buffers has left too much. What a writer with the same budget leaves always fits.
#[derive(Default)]
pub(crate) struct ReplayMemoryLimit {
    used_bytes: usize,
}

impl ReplayMemoryLimit {
    /// An operation is charged at most this many times its size in a batch.
    const MAX_GROWTH: usize = 4;

    /// Adds the mutation to `memtables`, unless the limit has been passed.
    pub fn apply(
        &mut self,
        memtables: &mut MemtableWriter,
        files: &Files,
        sequence: Sequence,
        mutation: Mutation,
    ) -> Result<()> {
        if self.used_bytes > files.budget.unflushed_bytes() {
            let message = format!(
                "the WALs in {} do not fit in trusted memory; have a writer flush them, or give \
                 more trusted_memory",
                files.location()
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }

        let batch_bytes = mutation.operation.data_bytes() + BATCH_OVERHEAD_BYTES;
        let before = memtables.trusted_bytes();
        memtables.apply(sequence, mutation);
        self.used_bytes += (memtables.trusted_bytes() - before).min(Self::MAX_GROWTH * batch_bytes);
        Ok(())
    }
}

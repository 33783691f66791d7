use sealstone_platform::{Error, ErrorKind, Result};

use crate::base::operation::Mutation;
use crate::base::sequence::Sequence;
use crate::flush::write_tables;
use crate::manifest::State;
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::Files;
use crate::table::Workshop;
use crate::version::{Placed, View};

/// Commits that were read back from the WALs: those that outgrew the write buffer, and the rest.
pub(crate) struct Backlog {
    spilled: Vec<Placed>,
    pub memtables: MemtableWriter,
    pub last_sequence: Sequence,
}

impl Backlog {
    /// An empty backlog, and a view of `state`'s keyspaces without their tables.
    pub fn new(state: &State, options: &Options) -> (Self, View) {
        let keyspaces = state.keyspaces.keys().copied();
        let mut view = View::default();
        // With other memtables than the backlog's, which must be freed as they are spilled.
        view.begin(&state.keyspaces, &MemtableWriter::new(0, keyspaces.clone()));
        let memtables = MemtableWriter::for_store(options, keyspaces);
        (Self { spilled: Vec::new(), memtables, last_sequence: state.flushed }, view)
    }

    /// `view` must have the mutation's keyspace. A read-only store keeps all in memory.
    pub fn apply(
        &mut self,
        workshop: Workshop,
        view: &View,
        sequence: Sequence,
        mutation: Mutation,
    ) -> Result<()> {
        let options = workshop.options;
        if !options.read_only && self.memtables.used_bytes() >= options.write_buffer_bytes {
            self.spill(workshop, view)?;
            let keyspaces = self.memtables.memtables().keys().copied();
            self.memtables = MemtableWriter::for_store(options, keyspaces);
        }
        check_fits(&self.memtables, &workshop.context.files)?;
        self.memtables.apply(sequence, mutation);
        self.last_sequence = sequence;
        Ok(())
    }

    /// All the commits, as tables that no manifest names yet.
    pub fn into_tables(mut self, workshop: Workshop, view: &View) -> Result<Vec<Placed>> {
        self.spill(workshop, view).map(|()| self.spilled)
    }

    fn spill(&mut self, workshop: Workshop, view: &View) -> Result<()> {
        let memtables = self.memtables.memtables();
        self.spilled.extend(write_tables(workshop, view, memtables, self.last_sequence, &[])?);
        Ok(())
    }
}

/// For a reader, which cannot flush what a writer with larger buffers has left.
pub(super) fn check_fits(memtables: &MemtableWriter, files: &Files) -> Result<()> {
    if memtables.trusted_bytes() / 4 <= files.budget.memtable_bytes() {
        return Ok(());
    }
    let message = format!(
        "the WALs in {} do not fit in trusted memory; have a writer flush them, or give more \
         trusted_memory",
        files.location()
    );
    Err(Error::new(ErrorKind::InvalidInput, message))
}

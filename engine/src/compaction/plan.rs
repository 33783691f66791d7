//! The plan of a compaction: what a picker returns, and what `job` carries out.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::reservation::{LevelReservation, LevelSet};
use super::split_policy::SplitPolicy;
use crate::manifest::{KeyspaceMeta, Position};
use crate::storage::FileId;
use crate::version::Run;

/// A plan to replace some tables of one keyspace. Holding it keeps their files in place.
pub(crate) struct Compaction {
    /// The levels that must be marked busy while it runs.
    pub reservation: LevelReservation,
    pub(super) keyspace: Arc<KeyspaceMeta>,
    /// Newest first. There is at least one table.
    pub(super) inputs: Vec<Input>,
    /// The run that the resulting tables join.
    pub(super) output: Position,
    pub(super) method: Method,
}

/// The tables that a compaction takes from one sorted run.
pub(super) struct Input {
    pub position: Position,
    /// All of the run at `position`, or neighbouring tables of it.
    pub run: Arc<Run>,
}

/// What happens to the input tables.
pub(super) enum Method {
    /// They are merged into new tables.
    Merge(Merge),
    /// They change level without being rewritten: a trivial move.
    Move,
    /// They are dropped, with all their data.
    Expire,
}

pub(super) struct Merge {
    /// Whether no older version of any input key lies below the output, so tombstones can go.
    pub is_bottommost: bool,
    pub split_policy: SplitPolicy,
    /// Whether a remote worker may do it. The worker learns the keys of the inputs and outputs.
    pub may_offload: bool,
    /// The value files whose values it writes anew, so that it leaves no pointer into them.
    pub relocated: BTreeSet<FileId>,
}

/// What a task that consists of many compactions should do next.
pub(crate) enum Step {
    Run(Compaction),
    /// Work remains, but its levels are busy. Ask again when a compaction has ended.
    Wait,
    Done,
}

impl Compaction {
    /// `inputs` must be newest first, and must not be empty.
    pub(super) fn new(
        keyspace: &Arc<KeyspaceMeta>,
        inputs: Vec<Input>,
        output: Position,
        method: Method,
    ) -> Self {
        let levels = LevelSet::spanning(inputs[0].position.level, output.level);
        let reservation = LevelReservation { keyspace: keyspace.id, levels };
        Self { reservation, keyspace: keyspace.clone(), inputs, output, method }
    }

    /// How much it reads: the input tables, and the values that it relocates.
    pub fn input_bytes(&self) -> u64 {
        let tables = self.inputs.iter().flat_map(|input| &input.run.tables);
        let mut bytes = tables.clone().map(|table| table.meta.file_bytes).sum();
        if let Method::Merge(Merge { relocated, .. }) = &self.method {
            let references = tables.flat_map(|table| &table.meta.value_references);
            let read = references.filter(|reference| relocated.contains(&reference.file));
            bytes += read.map(|reference| reference.bytes).sum::<u64>();
        }
        bytes
    }
}

//! Gathers the Merkle trees of a keyspace's memtables and sorted runs.

use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_proof::format::{self, Roots};
use sealstone_prover::Proof;

use super::sources::{memtable_source, run_source};
use crate::memtable::{MemtableTrees, UnhashedWrites};
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::version::{KeyspaceVersion, RunTrees};

/// A keyspace's trees, before the latest writes to its memtables have been hashed. Writers need to
/// wait only while this is taken, and not for the hashing.
pub(crate) struct UnhashedTrees {
    memtables: Vec<UnhashedWrites>,
    runs: Vec<Arc<RunTrees>>,
}

/// A keyspace's trees, newest first. Holding this keeps the memtables and files alive.
pub(crate) struct KeyspaceTrees {
    memtables: Vec<MemtableTrees>,
    runs: Vec<Arc<RunTrees>>,
}

impl UnhashedTrees {
    /// The caller must hold the commit writer's lock, and `last` must be the last commit. The
    /// result must be hashed before another is taken of this keyspace.
    pub fn take(keyspace: &KeyspaceVersion, last: Sequence) -> Result<Self> {
        if !keyspace.meta.options.proofs {
            let message =
                "the keyspace gives no proofs; turn its option `proofs` on, and compact it";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }

        let mut runs = Vec::new();
        for run in keyspace.levels.runs() {
            let Some(trees) = run.trees() else {
                let message = "the keyspace has tables from before proofs were on; compact it";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            };
            runs.push(trees.clone());
        }

        let memtables = keyspace.memtables().map(|memtable| UnhashedWrites::take(memtable, last));
        Ok(Self { memtables: memtables.collect(), runs })
    }

    /// Brings the memtables' trees up to date.
    pub fn hash(self) -> Result<KeyspaceTrees> {
        // Each must be hashed even if another fails, since nothing else lists its writes.
        let outcomes: Vec<_> = self.memtables.into_iter().map(UnhashedWrites::hash).collect();
        let mut memtables = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        memtables.retain(|trees| trees.roots() != Roots::default());
        Ok(KeyspaceTrees { memtables, runs: self.runs })
    }
}

impl KeyspaceTrees {
    /// The roots of each memtable that is not empty and of each run, newest first.
    pub fn roots(&self) -> Vec<Roots> {
        let of_memtables = self.memtables.iter().map(MemtableTrees::roots);
        let of_runs = self.runs.iter().map(|trees| Roots {
            range_tombstones: trees.range_tombstones.merkle_tree.root(),
            entries: trees.entries.merkle_tree.root(),
        });
        of_memtables.chain(of_runs).collect()
    }

    /// Proves what `span` holds, or its first part if that would take more than about `page_bytes`.
    /// `digest` must be the one that signs [`KeyspaceTrees::roots`] and `time`.
    pub fn prove(
        &self,
        digest: &[u8],
        time: Timestamp,
        span: &Span,
        page_bytes: usize,
    ) -> Result<Proof> {
        let memtables = self.memtables.iter().map(memtable_source);
        let runs = self.runs.iter().map(|trees| run_source(trees));
        let mut sources: Vec<_> = memtables.chain(runs).collect();

        let span = format::Span { start: &span.start, end: span.end.key() };
        sealstone_prover::prove(digest, time.0, &mut sources, span, page_bytes)
    }
}

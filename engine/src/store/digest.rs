//! Signs the state of a keyspace, once that state is durable and anchored.

use sealstone_platform::Result;
use sealstone_proof::format::Statement;

use super::shared::Store;
use crate::commit::Drain;
use crate::proofs::{KeyspaceTrees, UnhashedTrees};
use crate::time::Moment;
use crate::types::keyspace::KeyspaceId;
use crate::types::timestamp::Timestamp;

/// A keyspace's Merkle trees, and the signed digest of their roots.
pub(crate) struct SignedTrees {
    pub trees: KeyspaceTrees,
    pub digest: Vec<u8>,
    pub sequence: u64,
    pub time: Timestamp,
}

impl Store {
    /// With a `challenge`, it also confirms that no other writer has claimed the anchor.
    pub fn sign_keyspace(
        &self,
        id: KeyspaceId,
        name: &str,
        challenge: Option<[u8; 32]>,
    ) -> Result<SignedTrees> {
        let scheduler = self.scheduler()?;
        let versions = &scheduler.versions;
        let committer = scheduler.committer();
        committer.check_outside_update()?;

        let hashing = self.hashing_memtables.lock();
        // The memtables' trees would not fit a memory budget.
        let must_flush =
            versions.options.budget.bytes.is_some() && self.tree.keyspace(id)?.meta.options.proofs;
        let drain = if must_flush { Drain::ToTables } else { Drain::ToWal };
        let (Moment { sequence, time }, unhashed) = loop {
            let has_time = self.tree.keyspace(id)?.has_deadlines();
            if has_time {
                self.tree.time.rely_on(self.tree.time.now()?);
            }
            let taken = committer.with_writes_paused(drain, |last| {
                let keyspace = self.tree.keyspace(id)?;
                if keyspace.has_deadlines() && !has_time {
                    // Its first deadline has just come, so the time must be recorded after all.
                    return Ok(None);
                }
                // A digest without a time is one that earlier verifiers accept.
                let time = if keyspace.has_deadlines() { last.time } else { Timestamp::ZERO };
                let unhashed = UnhashedTrees::take(&keyspace, last.sequence)?;
                Ok(Some((Moment { time, ..last }, unhashed)))
            })?;
            if let Some(taken) = taken {
                break taken;
            }
        };
        let trees = unhashed.hash()?;
        let runs = trees.roots();
        drop(hashing);

        committer.sync_and_anchor(sequence)?;
        if challenge.is_some() && scheduler.pipeline.has_anchor() {
            committer.confirm_claim()?;
        }
        let signer = self.signer()?;
        let statement = Statement {
            store: versions.keyring.store.0,
            keyspace: name.into(),
            // The epoch is read after the sequence, since an earlier epoch may have ended before it.
            epoch: versions.epoch().number,
            sequence: sequence.0,
            time: time.0,
            challenge,
            runs,
        };
        let digest = signer.sign(statement.encode());
        Ok(SignedTrees { trees, digest, sequence: sequence.0, time })
    }
}

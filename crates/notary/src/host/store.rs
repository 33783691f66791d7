//! The public face of the store: it takes orders, and makes proofs.

use std::fmt;

use sealstone::Db;
use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_proof::format::{Roots, Span, Statement, commitment};
use sealstone_prover::Tree;

use super::compaction::{merge_newest, small_run_count};
use super::run_writer::FinishedRun;
use super::runs::Runs;
use crate::client::SignedOrder;
use crate::client::link::{Link, ask};
use crate::protocol::error::invalid;
use crate::protocol::merge::{Merge, Tombstones};
use crate::protocol::messages::{Action, Change, Item, ORDER, Opening, Order, Request, decode};

const KEYSPACE: &str = "notarized";
const SIGNATURE_BYTES: usize = 64;

/// The untrusted part: it keeps the data that a [`Notary`](crate::Notary) signs for, merges it, and makes
/// the proofs.
#[doc(alias("prover", "authenticated store"))]
pub struct NotarizedStore<L> {
    db: Db,
    runs: Runs,
    link: L,
}

/// A signed digest, and the runs that it names, newest first.
struct Digest {
    signed: Vec<u8>,
    runs: Vec<Roots>,
}

impl<L: Link> NotarizedStore<L> {
    /// Keeps the data in the keyspace `notarized` of `db`. While that lacks something that the notary has
    /// signed, proofs fail with `Rollback`.
    pub fn new(db: &Db, link: L) -> Result<Self> {
        let mut store = Self { db: db.clone(), runs: Runs(db.keyspace(KEYSPACE)?), link };
        // This fails unless the notary is there and has its state.
        store.digest(None)?;
        store.runs.delete_orphans()?;
        Ok(store)
    }

    /// Stores an order's data durably, passes the order to the notary, and returns the notary's receipt.
    ///
    /// # Errors
    /// `Untrusted` if its signer may not give it, and `Conflict` for an old counter. After `Unavailable`
    /// or `Indeterminate`, submit the same order again.
    #[doc(alias("write", "commit"))]
    pub fn submit(&mut self, order: &SignedOrder) -> Result<Vec<u8>> {
        let Order { action, .. } = decode(ORDER, without_signature(&order.signed))?;
        let run = match action {
            Action::Write(items) => Some(self.write_run(items, &order.openings)?),
            Action::SetWriter { .. } => None,
        };

        let request = Request::Order { signer: order.signer, signed: order.signed.clone() };
        let receipt = ask(&mut self.link, &request);
        match receipt.as_ref().map_err(Error::kind) {
            // `Unavailable` may mean that the notary has too many runs.
            Ok(_) | Err(ErrorKind::Unavailable) => {
                // A merge that fails is tried again after the next order, and `compact` reports why.
                let _ = self.merge_small_runs();
            }
            // The notary has refused the order for good.
            Err(ErrorKind::Untrusted | ErrorKind::InvalidInput) => {
                if let Some(FinishedRun { roots, is_new: true }) = run {
                    self.runs.remove(&roots)?;
                }
            }
            Err(_) => {}
        }
        receipt
    }

    /// Proves the value of `key`, or that it has none, under a new digest.
    pub fn prove(&mut self, key: impl AsRef<[u8]>, challenge: Option<[u8; 32]>) -> Result<Vec<u8>> {
        let key = key.as_ref();
        let next_key = [key, &[0]].concat();
        let mut pages = self.prove_range(key, Some(&next_key), challenge, usize::MAX)?;
        pages.next().expect("there is always a page")
    }

    /// Proves all entries from `start` up to `end` under one new digest, in pages of about `page_bytes`.
    pub fn prove_range(
        &mut self,
        start: &[u8],
        end: Option<&[u8]>,
        challenge: Option<[u8; 32]>,
        page_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'_, L>> {
        let digest = self.digest(challenge)?;
        let mut trees = Vec::new();
        for roots in &digest.runs {
            trees.push(self.runs.trees(roots)?.map(|tree| Box::new(tree) as Box<dyn Tree>));
        }

        let mut next = Some(start.to_vec());
        let end = end.map(Vec::from);
        Ok(std::iter::from_fn(move || {
            let span = Span { start: &next.take()?, end: end.as_deref() };
            match sealstone_prover::prove(&digest.signed, 0, &mut trees, span, page_bytes) {
                Ok(proof) => {
                    next = proof.next;
                    Some(Ok(proof.bytes))
                }
                Err(error) => Some(Err(error)),
            }
        }))
    }

    /// Merges all runs into one, which drops what is deleted or overwritten.
    pub fn compact(&mut self) -> Result<()> {
        let all = self.digest(None)?.runs;
        merge_newest(&self.db, &self.runs, &mut self.link, &all, all.len())
    }

    /// The connection to the notary, for [`attested_key`](crate::attested_key).
    pub fn link(&mut self) -> &mut L {
        &mut self.link
    }

    fn digest(&mut self, challenge: Option<[u8; 32]>) -> Result<Digest> {
        let signed = ask(&mut self.link, &Request::Digest(challenge))?;
        let runs = Statement::decode(without_signature(&signed))?.runs;
        Ok(Digest { signed, runs })
    }

    /// Durably stores an order's leaves as a run.
    fn write_run(&self, items: Vec<Item>, openings: &[Opening]) -> Result<FinishedRun> {
        // The notary makes the run with the same merge, so the roots agree.
        let mut merge = Merge::new(1, Tombstones::Keep);
        let mut run = self.runs.create()?;
        let mut openings = openings.iter();
        for item in items {
            let opening = take_opening(&item, &mut openings)?;
            if let Some(item) = merge.push(0, item)? {
                run.push(item, opening)?;
            }
        }
        if let Some(item) = merge.finish() {
            run.push(item, None)?;
        }

        let finished = run.finish()?;
        self.db.sync()?;
        Ok(finished)
    }

    fn merge_small_runs(&mut self) -> Result<()> {
        let all = self.digest(None)?.runs;
        merge_newest(&self.db, &self.runs, &mut self.link, &all, small_run_count(&all))
    }
}

/// If `item` is a put, takes the next of `openings` and checks it against the put's commitment.
fn take_opening<'a>(
    item: &Item,
    openings: &mut impl Iterator<Item = &'a Opening>,
) -> Result<Option<Opening>> {
    let Change::Put(signed) = &item.change else { return Ok(None) };
    match openings.next() {
        Some(opening) if commitment(&opening.salt, &opening.value) == *signed => {
            Ok(Some(opening.clone()))
        }
        _ => Err(invalid("the order's values are not those that were signed")),
    }
}

fn without_signature(signed: &[u8]) -> &[u8] {
    &signed[..signed.len().saturating_sub(SIGNATURE_BYTES)]
}

impl<L> fmt::Debug for NotarizedStore<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NotarizedStore").field(&self.db).finish()
    }
}

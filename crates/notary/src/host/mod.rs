//! The store beside a notary. Nothing here is trusted.

mod runs;

use std::iter::Peekable;

use sealstone::Db;
use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_proof::format::{Roots, Span, Statement, commitment};
use sealstone_prover::Tree;

use self::runs::{Runs, Stored};
use crate::client::{Link, SignedOrder, ask};
use crate::trusted::merge::Merge;
use crate::trusted::messages::*;

const KEYSPACE: &str = "notarized";
const SIGNATURE_BYTES: usize = 64;
const FEED_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// Keeps the data that a [`Notary`](crate::Notary) signs for, merges it, and makes the proofs.
pub struct NotarizedStore<L> {
    db: Db,
    runs: Runs,
    link: L,
}

impl<L: Link> NotarizedStore<L> {
    /// Uses the keyspace `notarized` of `db`. While that lacks something that the notary has signed, proofs
    /// fail with `Rollback`.
    pub fn new(db: &Db, link: L) -> Result<Self> {
        let mut store = Self { db: db.clone(), runs: Runs(db.keyspace(KEYSPACE)?), link };
        store.digest(None).and_then(|_| store.runs.sweep()).map(|()| store)
    }

    /// Stores an order's data durably, has the notary take it, and returns the notary's receipt.
    ///
    /// # Errors
    /// `Untrusted` if its signer may not give it, and `Conflict` for an old counter. After `Unavailable`
    /// or `Indeterminate`, submit the same order again.
    pub fn submit(&mut self, order: &SignedOrder) -> Result<Vec<u8>> {
        let message = &order.signed[..order.signed.len().saturating_sub(SIGNATURE_BYTES)];
        let new_run = match decode(ORDER, message)? {
            Order { action: Action::Write(items), .. } => self.store(items, order)?,
            _ => None,
        };
        let receipt = ask(
            &mut self.link,
            &Request::Order { signer: order.signer, signed: order.signed.clone() },
        );
        match receipt.as_ref().map_err(Error::kind) {
            // A merge that fails is tried again after the next order, and `compact` says why.
            Ok(_) | Err(ErrorKind::Unavailable) => drop(self.merge_small_runs()),
            Err(ErrorKind::Untrusted | ErrorKind::InvalidInput) => {
                new_run.iter().try_for_each(|run| self.runs.remove(run))?
            }
            Err(_) => {}
        }
        receipt
    }

    /// A proof of the value of `key`, or that it has none, under a new digest.
    pub fn prove(&mut self, key: impl AsRef<[u8]>, challenge: Option<[u8; 32]>) -> Result<Vec<u8>> {
        let key = key.as_ref();
        let mut pages =
            self.prove_range(key, Some(&[key, &[0]].concat()), challenge, usize::MAX)?;
        pages.next().expect("there is always a page")
    }

    /// Proofs of all entries from `start` up to `end`, under one new digest, in pages of about `page_bytes`.
    pub fn prove_range(
        &mut self,
        start: &[u8],
        end: Option<&[u8]>,
        challenge: Option<[u8; 32]>,
        page_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'_, L>> {
        let (digest, roots) = self.digest(challenge)?;
        let boxed = |roots| Ok(self.runs.trees(roots)?.map(|tree| Box::new(tree) as Box<dyn Tree>));
        let mut trees = roots.iter().map(boxed).collect::<Result<Vec<_>>>()?;
        let (mut next, end) = (Some(start.to_vec()), end.map(Vec::from));
        Ok(std::iter::from_fn(move || {
            let span = Span { start: &next.take()?, end: end.as_deref() };
            Some(sealstone_prover::prove(&digest, &mut trees, span, page_bytes).map(|proof| {
                next = proof.next;
                proof.bytes
            }))
        }))
    }

    /// Merges all runs into one, which drops what is deleted or overwritten.
    pub fn compact(&mut self) -> Result<()> {
        let runs = self.digest(None)?.1;
        self.merge(&runs, runs.len())
    }

    /// The way to the notary, for [`attested_key`](crate::attested_key).
    pub fn link(&mut self) -> &mut L {
        &mut self.link
    }

    fn digest(&mut self, challenge: Option<[u8; 32]>) -> Result<(Vec<u8>, Vec<Roots>)> {
        let digest = ask(&mut self.link, &Request::Digest(challenge))?;
        let statement = Statement::decode(&digest[..digest.len().saturating_sub(SIGNATURE_BYTES)])?;
        Ok((digest, statement.runs))
    }

    /// Returns the run's roots, unless it was there already.
    fn store(&self, items: Vec<Item>, order: &SignedOrder) -> Result<Option<Roots>> {
        let (mut merge, mut run, mut openings) =
            (Merge::new(1, false), self.runs.create()?, order.openings.iter());
        for item in items {
            let opening = match &item.change {
                Change::Put(hash) => {
                    let opening =
                        openings.next().filter(|(salt, value)| commitment(salt, value) == *hash);
                    Some(
                        opening
                            .ok_or_else(|| {
                                invalid("the order's values are not those that were signed")
                            })?
                            .clone(),
                    )
                }
                _ => None,
            };
            merge.push(0, item)?.map(|item| run.push(item, opening)).transpose()?;
        }
        merge.finish().map(|item| run.push(item, None)).transpose()?;
        let (roots, is_new) = run.finish()?;
        self.db.sync().map(|()| is_new.then_some(roots))
    }

    /// Keeps each run over twice the size of all newer ones, so that there are few.
    fn merge_small_runs(&mut self) -> Result<()> {
        let (runs, mut newer, mut count) = (self.digest(None)?.1, 0, 0);
        for (index, roots) in runs.iter().enumerate() {
            let size = roots.entries.count + roots.range_tombstones.count;
            (count, newer) = (if size <= 2 * newer { index + 1 } else { count }, newer + size);
        }
        self.merge(&runs, count)
    }

    /// Merges the newest `count` of `runs`.
    fn merge(&mut self, runs: &[Roots], count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let mut inputs = Vec::new();
        for (number, roots) in (0..).zip(&runs[..count]) {
            inputs.extend(self.runs.trees(roots)?.map(|tree| (number, tree.leaves().peekable())));
        }
        ask(&mut self.link, &Request::BeginMerge { first: 0, count: count as u32 })?;
        let (mut merge, mut output) = (Merge::new(count, count == runs.len()), self.runs.create()?);
        let (mut feed, mut feed_bytes) = (Vec::new(), 0);
        while let Some((number, Stored { item, opening, .. })) = take_first(&mut inputs)? {
            feed_bytes += encode(b"", &item).len() + 1;
            feed.push((number, item.clone()));
            merge.push(number, item)?.map(|item| output.push(item, opening)).transpose()?;
            if feed_bytes >= FEED_BYTES {
                ask(&mut self.link, &Request::Feed(std::mem::take(&mut feed)))?;
                feed_bytes = 0;
            }
        }
        ask(&mut self.link, &Request::Feed(feed))?;
        merge.finish().map(|item| output.push(item, None)).transpose()?;
        let (roots, mut claimed) = (output.finish()?.0, Vec::new());
        roots.encode(&mut claimed);
        self.db.sync()?;
        ask(&mut self.link, &Request::EndMerge(claimed))?;
        // Should an order whose fate was unknown yet take effect, submitting it again brings its run back.
        self.runs.keep_only(&[&[roots], &runs[count..]].concat())
    }
}

/// The next leaf in the order of a merge, and its run's number.
fn take_first(
    inputs: &mut [(u32, Peekable<impl Iterator<Item = Result<Stored>>>)],
) -> Result<Option<(u32, Stored)>> {
    let heads = inputs.iter_mut().enumerate().filter_map(|(index, (number, leaves))| {
        // An error comes first.
        Some((
            leaves
                .peek()?
                .as_ref()
                .ok()
                .map(|stored| (&stored.item.key, stored.item.is_entry(), *number)),
            index,
        ))
    });
    let Some((_, index)) = heads.min() else { return Ok(None) };
    let (number, leaves) = &mut inputs[index];
    Ok(leaves.next().transpose()?.map(|stored| (*number, stored)))
}

impl<L> std::fmt::Debug for NotarizedStore<L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("NotarizedStore").field(&self.db).finish()
    }
}

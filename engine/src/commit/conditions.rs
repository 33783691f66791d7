//! What must be so for a commit to happen: a batch's requirements, and a transaction's reads.

use sealstone_platform::{Error, ErrorKind, Result};

use crate::read::has_changed;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::version::LsmTree;

#[derive(Clone)]
pub(super) enum Condition {
    /// The key has this value. `None` means that it is absent.
    HasValue { keyspace: KeyspaceId, key: Box<[u8]>, value: Option<Box<[u8]>> },
    /// No commit after `since` wrote in the spans, which come from [`Span::union`].
    Unchanged { keyspace: KeyspaceId, spans: Vec<Span>, since: Sequence },
    /// The store's time has not reached this.
    Before(Timestamp),
}

/// Checks against every commit up to `last`, visible yet or not. The caller holds the writer's lock.
pub(super) fn check_conditions(
    tree: &LsmTree,
    conditions: &[Condition],
    last: Sequence,
) -> Result<()> {
    let conflict = |index: usize| conditions[index].conflict(index + 1, tree.location());
    let mut first_to_lapse = (Timestamp::NEVER, 0);
    for (index, condition) in conditions.iter().enumerate() {
        let until = condition.holds_until(tree, last)?.ok_or_else(|| conflict(index))?;
        first_to_lapse = first_to_lapse.min((until, index));
    }

    // This comes last, so that all conditions hold at one time.
    let (deadline, index) = first_to_lapse;
    if !deadline.is_never() && !tree.hold_deadline(deadline, last.next())? {
        return Err(conflict(index));
    }
    Ok(())
}

impl Condition {
    /// `None` if it does not hold. Otherwise the time at which it stops holding, which may have passed.
    fn holds_until(&self, tree: &LsmTree, last: Sequence) -> Result<Option<Timestamp>> {
        let holds = match self {
            Self::HasValue { keyspace, key, value: Some(value) } => {
                let found = tree.get_at(*keyspace, key, last)?;
                return Ok(found
                    .filter(|found| found.value == **value)
                    .map(|found| found.deadline));
            }
            Self::HasValue { keyspace, key, value: None } => {
                match tree.get_at(*keyspace, key, last)? {
                    Some(found) => tree.time.has_passed(found.deadline)?,
                    None => true,
                }
            }
            Self::Unchanged { since, .. } if *since >= last => true,
            Self::Unchanged { keyspace, spans, since } => {
                !has_changed(&*tree.keyspace(*keyspace)?, spans, *since)?
            }
            Self::Before(deadline) => return Ok(Some(*deadline)),
        };
        Ok(holds.then_some(Timestamp::NEVER))
    }

    #[cold]
    fn conflict(&self, number: usize, location: &str) -> Error {
        let message = match self {
            Self::HasValue { .. } => format!(
                "requirement {number} of the batch does not hold in {location}, so nothing was \
                 written; read the key again and retry"
            ),
            Self::Before(_) => format!(
                "an entry that the transaction read in {location} has expired since, so nothing was \
                 written; run the transaction again"
            ),
            Self::Unchanged { .. } => format!(
                "another commit changed what the transaction read in {location}, so nothing was \
                 written; run the transaction again"
            ),
        };
        Error::new(ErrorKind::Conflict, message)
    }
}

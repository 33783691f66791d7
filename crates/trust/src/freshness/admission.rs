//! Whether a store and an anchor belong together.

use sealstone_platform::{Anchor, Error, ErrorKind, Result, StoreId};

use super::{Anchoring, Lineage, Record, Reference};
use crate::sequence::Sequence;

/// How an existing store is tied to an anchor. The store is trusted as it is found, so make this an
/// operator's decision, and never part of a program's usual start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enrolment {
    /// The anchor must be empty, or accept the store anyway.
    IfEmpty,
    /// Whatever the anchor holds is replaced. This **accepts a rollback**.
    Replace,
}

/// What a store that is being opened says of itself, behind its seal.
pub struct Applicant<'a> {
    pub location: &'a str,
    pub store: StoreId,
    pub anchoring: Option<Anchoring>,
    pub lineage: &'a Lineage,
    /// That of its last writer's claim.
    pub generation: u64,
    pub is_backup: bool,
    pub is_writable: bool,
}

impl Applicant<'_> {
    /// Checks all but how far the last epoch has come. `record` was read before the store was.
    pub fn admit(
        &self,
        anchor: Option<&dyn Anchor>,
        record: Option<&Record>,
        wanted: Option<Enrolment>,
    ) -> Result<()> {
        let Self { location, store, anchoring, lineage, is_writable, .. } = *self;
        let heartbeat = record.and_then(|record| record.heartbeat.as_ref());
        let rollback = |finding| Err(Reference::Anchor.rollback(location, finding));
        let refuse = |kind, finding: &str| {
            Err(Error::new(kind, format!("the store in {location} {finding}")))
        };
        if wanted == Some(Enrolment::Replace) {
            return Ok(());
        }
        let is_backup = anchoring.is_some() && self.is_backup;
        let Some(anchor) = anchor.map(Anchor::location) else {
            return match anchoring {
                Some(_) if is_backup && is_writable => refuse(
                    ErrorKind::InvalidInput,
                    "is a backup of an anchored store; open it read-only, or restore it",
                ),
                Some(_) if !is_backup => refuse(
                    ErrorKind::InvalidInput,
                    "is anchored, and no anchor was given; open it with its anchor",
                ),
                _ => Ok(()),
            };
        };
        let enrolment = anchoring.map(|anchoring| anchoring.enrolment);
        let Some(record) = record.filter(|record| Some(record.enrolment) == enrolment) else {
            return match heartbeat {
                Some(heartbeat) if heartbeat.store != store => {
                    rollback("it is another store than the anchor's")
                }
                Some(_) => rollback("it is from before its enrolment, or has another anchor"),
                None if wanted.is_some() => Ok(()),
                None if enrolment.is_some() => refuse(
                    ErrorKind::Rollback,
                    &format!(
                        "is anchored, but the anchor {anchor} is empty; check its name, or enrol the \
                         store again if the anchor was lost"
                    ),
                ),
                None => refuse(
                    ErrorKind::InvalidInput,
                    &format!("exists and is not anchored; enrol it in {anchor} first"),
                ),
            };
        };
        if is_backup && is_writable {
            return rollback("it is a backup");
        }
        heartbeat.map_or(Ok(()), |beat| {
            Reference::Anchor.check(beat, store, lineage, Sequence::LATEST, location)
        })?;
        if self.generation > record.generation {
            return refuse(
                ErrorKind::Rollback,
                &format!(
                    "has had writers that the anchor {anchor} does not know of, so the anchor was \
                     rolled back; find out why, and then replace its record"
                ),
            );
        }
        Ok(())
    }
}

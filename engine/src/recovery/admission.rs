//! Whether a store and an anchor belong together.

use std::time::Duration;

use sealstone_platform::{Error, ErrorKind, Result};

use super::{Enrolment, Terms};
use crate::base::sequence::Sequence;
use crate::freshness::{Record, Reference};
use crate::manifest::LoadedManifest;
use crate::storage::Files;

/// With pauses that double from 10 ms, this outlasts a fenced writer's default anchor interval.
const MAX_RETRIES: u32 = 8;

/// Checks all that the manifest alone can tell. `record` was read before the files were listed.
pub(super) fn admit(
    location: &str,
    terms: &Terms,
    is_writable: bool,
    record: Option<&Record>,
    LoadedManifest { key, state, seal, .. }: &LoadedManifest,
) -> Result<()> {
    let heartbeat = record.and_then(|record| record.heartbeat.as_ref());
    let rollback = |finding| Err(Reference::Anchor.rollback(location, finding));
    let refuse =
        |kind, finding: &str| Err(Error::new(kind, format!("the store in {location} {finding}")));
    let is_of_another = heartbeat.is_some_and(|heartbeat| heartbeat.store != key.store);
    if terms.enrolment == Some(Enrolment::Replace) || terms.is_restore && !is_of_another {
        return Ok(());
    }
    let is_backup = state.anchoring.is_some() && seal.header.is_of_backup();
    let Some(anchor) = terms.anchor.as_ref().map(|anchor| anchor.location()) else {
        return match state.anchoring {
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
    let enrolment = state.anchoring.map(|anchoring| anchoring.enrolment);
    let Some(record) = record.filter(|record| Some(record.enrolment) == enrolment) else {
        return match heartbeat {
            Some(_) if is_of_another => rollback("it is another store than the anchor's"),
            Some(_) => rollback("it is from before its enrolment, or has another anchor"),
            None if terms.enrolment.is_some() => Ok(()),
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
    heartbeat.map_or(Ok(()), |heartbeat| {
        Reference::Anchor.check(heartbeat, key.store, &state.lineage, Sequence::LATEST, location)
    })?;
    if seal.name().id.generation > record.generation {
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

/// Repeats an `attempt` that raises an alarm while the files are changing. On a storage without a
/// lock, a writer goes on until it learns that it is fenced, and what it does looks like tampering.
pub(super) fn patiently<T>(files: &Files, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for retry in 0..MAX_RETRIES {
        let before = files.list()?.sizes;
        match attempt() {
            Err(error)
                if matches!(error.kind(), ErrorKind::Tampered | ErrorKind::Rollback)
                    && files.list()?.sizes != before =>
            {
                std::thread::sleep(Duration::from_millis(10 << retry));
            }
            outcome => return outcome,
        }
    }
    attempt()
}

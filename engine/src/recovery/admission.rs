//! Whether a store and an anchor belong together.

use std::time::Duration;

use sealstone_platform::{ErrorKind, Result};

use super::Terms;
use crate::freshness::{Applicant, Record};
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
    if terms.is_restore && heartbeat.is_none_or(|heartbeat| heartbeat.store() == key.store) {
        return Ok(());
    }
    let applicant = Applicant {
        location,
        store: key.store,
        anchoring: state.anchoring,
        lineage: &state.lineage,
        generation: seal.name().id.generation,
        is_backup: seal.header.is_of_backup(),
        is_writable,
    };
    applicant.admit(terms.anchor.as_deref(), record, terms.enrolment)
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

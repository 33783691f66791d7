use std::time::Duration;

use sealstone_platform::{ErrorKind, Result};

use crate::storage::Files;

/// With pauses that double from 10 ms, this outlasts a fenced writer's default anchor interval.
const MAX_RETRIES: u32 = 8;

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

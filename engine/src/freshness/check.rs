use std::fmt::Display;

use sealstone_platform::{Error, ErrorKind, Result};

use super::Heartbeat;
use crate::base::sequence::Sequence;
use crate::keyring::StoreId;
use crate::manifest::{Lineage, MAX_EPOCHS};

/// Accepts a store only if the heartbeat's epoch is in its lineage and reached the heartbeat's
/// sequence. `recovered` is where the current epoch ends.
pub(crate) fn check(
    expected: &Heartbeat,
    store: StoreId,
    lineage: &Lineage,
    recovered: Sequence,
    location: &str,
) -> Result<()> {
    let (number, sequence) = (expected.epoch(), Sequence(expected.sequence()));
    if expected.store != store {
        return Err(rollback(location, "it is another store than the heartbeat's"));
    }
    let Some(epoch) = lineage.get(number) else {
        let current = lineage.current().map_or(0, |epoch| epoch.number);
        if number > current {
            return Err(rollback(
                location,
                format_args!("it is at epoch {current}, before the heartbeat's {number}"),
            ));
        }
        let message = format!(
            "the heartbeat is too old to check: the store in {location} remembers only its last \
             {MAX_EPOCHS} writable opens; use a newer heartbeat"
        );
        return Err(Error::new(ErrorKind::Rollback, message));
    };
    if Heartbeat::issue(store, epoch, sequence) != *expected {
        return Err(rollback(
            location,
            "it is a fork of the heartbeat's store, or the heartbeat was altered",
        ));
    }
    let end = lineage.end_of(number, recovered);
    if end < sequence {
        let finding = format_args!(
            "epoch {number} ends at sequence {}, before the heartbeat's {}",
            end.0, sequence.0
        );
        return Err(rollback(location, finding));
    }
    Ok(())
}

/// The error for a heartbeat whose store is not there at all.
pub(crate) fn no_store(location: &str) -> Error {
    rollback(location, "it holds no store")
}

fn rollback(location: &str, finding: impl Display) -> Error {
    let message = format!(
        "{location} was rolled back or replaced: {finding}; put the latest copy back, or open \
         without the heartbeat to accept the loss"
    );
    Error::new(ErrorKind::Rollback, message)
}

//! The errors that tell a caller what has become of its commit.

use sealstone_platform::{Error, ErrorKind};

/// For a commit that may have reached the storage before `cause` stopped it.
#[cold]
pub(super) fn indeterminate(cause: &Error) -> Error {
    if cause.kind() == ErrorKind::Fenced {
        return cause.clone();
    }
    let advice = if cause.is_shortage() {
        "once the cause is mended, sync the store or reopen it, and read to find out"
    } else {
        "reopen the store and read to find out"
    };
    let message =
        format!("the commit may or may not have been stored; {advice}. The cause: {cause}");
    cause.leading_to(ErrorKind::Indeterminate, message)
}

#[cold]
pub(super) fn stored_but_not_anchored(cause: &Error) -> Error {
    let message = format!(
        "the commit is stored but not anchored; it takes effect once the anchor is back, unless \
         the host loses it first. The cause: {cause}"
    );
    cause.leading_to(ErrorKind::Indeterminate, message)
}

/// For a call that wrote nothing, and whose answer would rest on commits that may yet be lost.
#[cold]
pub(super) fn read_not_durable(cause: &Error) -> Error {
    if cause.kind() == ErrorKind::Fenced {
        return cause.clone();
    }
    let message = format!(
        "nothing was written, and the earlier commits that the answer depends on could not be \
         made durable. The cause: {cause}"
    );
    cause.leading_to(cause.kind(), message)
}

#[cold]
pub(super) fn called_in_update(location: &str) -> Error {
    let message = format!(
        "the closure of an update may only read the store in {location}; make this call after the \
         update, or use a transaction"
    );
    Error::new(ErrorKind::InvalidInput, message)
}

#[cold]
pub(super) fn epoch_not_anchored(cause: &Error) -> Error {
    let message = format!(
        "the keys have changed, but the anchor does not know yet, so a rollback could undo \
         that; keep the old keys too until it is back. The cause: {cause}"
    );
    cause.leading_to(ErrorKind::Indeterminate, message)
}

#[cold]
pub(super) fn not_repaired(location: &str) -> Error {
    let message = format!(
        "the store in {location} has not recovered from a failed write yet; free some space and \
         try again"
    );
    Error::new(ErrorKind::Io, message)
}

#[cold]
pub(crate) fn no_anchor(location: &str) -> Error {
    let message = format!("the store in {location} was opened without an anchor; this needs one");
    Error::new(ErrorKind::InvalidInput, message)
}

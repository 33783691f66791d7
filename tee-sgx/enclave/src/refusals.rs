//! Tells the owner why a request is refused, and what to do about it.

use sealstone::platform::StoreId;
use sealstone::{Error, ErrorKind};
use sealstone_provisioning::Refusal;

/// The engine's error, as the state machine passes it on.
pub struct Failure(pub Error);

pub fn explain(refusal: Refusal) -> Error {
    use ErrorKind::*;
    let (kind, message) = match refusal {
        Refusal::NoSettings => (
            InvalidInput,
            "it has no settings that this enclave on this CPU has sealed; provision it, with \
             --create if it is new. After an upgrade, a move or a microcode update, give the \
             settings and --recovery-key-file, and pin again",
        ),
        Refusal::NeedsSettings => {
            (InvalidInput, "leaving an anchor changes the settings; give them all")
        }
        Refusal::StaleAnnex => (
            InvalidInput,
            "the store's settings are not those in its annex, as after a request that did not \
             finish; provision the settings again",
        ),
        Refusal::NoStore => (NotAStore, "its directory holds no store; pass --create to make one"),
        Refusal::StoreGone => (
            Rollback,
            "its directory holds no store, although the request or the anchor names one; put the \
             latest copy back",
        ),
        Refusal::Unnamed => (
            InvalidInput,
            "the request does not say which store it is for; pass --expect with its latest \
             heartbeat, or --store with its id, which is a heartbeat's second field",
        ),
        Refusal::OtherStore(found) => {
            let message = format!(
                "its directory holds the store {}, which is not the one that the request names; \
                 check the address, or put the right store back",
                StoreId(found.to_be_bytes())
            );
            return Error::new(Rollback, message);
        }
        Refusal::NeedsHeartbeat => (
            InvalidInput,
            "no anchor vouches for the store, so it needs its latest heartbeat from its owner",
        ),
        Refusal::NeedsSettingsAndKey => (
            InvalidInput,
            "after a rollback, an upgrade, a move or a microcode update, the store may admit \
             clients and keys that you have revoked or never chose; give the settings and \
             --recovery-key-file, which replace them all",
        ),
        Refusal::WouldDropKeys(count) => {
            let message = format!(
                "this would remove {count} of the store's recovery keys, beside any that the request \
                 gives; check that --recovery-key-file is the store's own. If so, pass --drop-recovery, and afterwards add those that you still trust again"
            );
            return invalid(&message);
        }
        Refusal::OldAnchorUndecided => (
            InvalidInput,
            "the store would leave an anchor that has not vouched for this copy, and that another \
             copy may be using; give that anchor as --anchor to stay with it, or as --retire-anchor \
             to shut other copies out, or pass --keep-old-anchor to leave it alone",
        ),
        Refusal::WrongAnchorToRetire => (
            InvalidInput,
            "the anchor to retire is the new one, or does not vouch for this store; check its name",
        ),
        Refusal::RetiringNeedsRollback => (
            InvalidInput,
            "the anchor to retire may know of commits that this copy lacks; move the store to an \
             empty anchor, or pass --accept-rollback",
        ),
        Refusal::AnchorRetired => (
            Rollback,
            "the anchor was retired when the store left it; put the latest copy back and give the \
             anchor that it moved to, or pass --accept-rollback with a new anchor",
        ),
        Refusal::AnchorTaken => {
            (InvalidInput, "the anchor vouches for another store; name a new one")
        }
        Refusal::Overtaken => (
            Unavailable,
            "another instance has used the store or its anchor meanwhile; send the request again",
        ),
    };
    Error::new(kind, message)
}

pub fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(explain(refusal))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

//! The one error type, and its kinds.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io, iter};

/// The most [`Error`]s in one chain of sources. A retry loop may wrap its last error without end.
const MAX_CHAIN_ERRORS: usize = 8;

/// The result of a Sealstone operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key opens none of the store's key slots.
    #[doc(alias("wrong password", "decryption failed"))]
    WrongKey,
    /// Stored bytes were changed, or a live file is missing.
    #[doc(alias("Corruption", "Corrupted", "checksum mismatch", "integrity"))]
    Tampered,
    /// The store is older than its anchor or the expected heartbeat, or is a fork of it.
    #[doc(alias("stale", "replay", "fork"))]
    Rollback,
    /// Another writer has taken over the store, and this handle can no longer be used.
    #[doc(alias("split brain", "lost lease"))]
    Fenced,
    /// The store is open elsewhere.
    #[doc(alias("Busy", "DatabaseAlreadyOpen"))]
    Locked,
    /// The location holds no store, and none may be created there.
    #[doc(alias = "NotFound")]
    NotAStore,
    /// The store was written in a newer format.
    #[doc(alias("NotSupported", "InvalidVersion"))]
    UnsupportedVersion,
    /// An argument or option is malformed or beyond a limit. Nothing was written.
    #[doc(alias = "InvalidArgument")]
    InvalidInput,
    /// The handle was opened read-only.
    ReadOnly,
    /// A requirement of a batch did not hold, or what a transaction read has changed. Nothing was
    /// written.
    #[doc(alias("TryAgain", "serialization failure", "precondition failed"))]
    Conflict,
    /// The outcome is unknown: the commit may or may not be there after reopening.
    #[doc(alias("ambiguous commit", "commit unknown", "in doubt"))]
    Indeterminate,
    /// A service or resource that the store needs cannot be reached.
    #[doc(alias("TimedOut", "outage"))]
    Unavailable,
    /// The store has been closed.
    #[doc(alias = "ShutdownInProgress")]
    Closed,
    /// The storage reported an error.
    #[doc(alias("IOError", "NoSpace"))]
    Io,
    /// A stored key or value is genuine, but not of the type that was asked for.
    #[doc(alias("deserialize", "type mismatch"))]
    Undecodable,
    /// Evidence or a proof is not genuine, or does not meet the policy.
    #[doc(alias("attestation failed", "verification failed"))]
    Untrusted,
    /// The keyspace's secret has been destroyed, so nothing can read its data.
    #[doc(alias("shredded", "Gone"))]
    Erased,
    /// The change feed no longer has the commits that follow the cursor.
    #[doc(alias("Compacted", "OffsetOutOfRange", "history lost"))]
    Lagged,
}

/// An error. Its message says what failed, where, and what to do next, and never holds a key or
/// stored data.
///
/// The message is complete by itself. For programs, [`source`](std::error::Error::source) gives the
/// cause, if there is one: an [`io::Error`], an earlier `Error`, or the error of a cipher or a proof.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    io_kind: Option<io::ErrorKind>,
    is_shortage: bool,
    cause: Option<Cause>,
}

enum Cause {
    /// It comes from [`copy_of`], so it holds only a code or a string, which no panic can leave
    /// half changed.
    Io(AssertUnwindSafe<io::Error>),
    Earlier(Error),
    Crypto(sealstone_crypto::Error),
    Proof(sealstone_proof::Error),
}

impl Error {
    /// An error of `kind` with a complete message.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::with_cause(kind, message.into(), None)
    }

    fn with_cause(kind: ErrorKind, message: String, cause: Option<Cause>) -> Self {
        Self(Arc::new(Details { kind, message, io_kind: None, is_shortage: false, cause }))
    }

    /// The failure of `action`, a phrase such as "read data/file", because of `cause`.
    #[cold]
    pub fn io(action: impl fmt::Display, cause: &io::Error) -> Self {
        // A storage can wrap an `Error` in its `io::Error`, to report a kind such as `Tampered`.
        if let Some(inner) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return inner.leading_to(inner.kind(), format!("cannot {action}: {inner}"));
        }

        let is_full =
            matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let lacks_descriptors = lacks_descriptors(cause);
        let advice = match cause.kind() {
            _ if is_full => "free some space",
            _ if lacks_descriptors => "raise the limit of open files",
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                "check the permissions"
            }
            io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => "check the path",
            _ => "check the storage",
        };
        let message = format!("cannot {action}: {cause}; {advice} and try again");
        Self(Arc::new(Details {
            kind: ErrorKind::Io,
            message,
            io_kind: Some(cause.kind()),
            is_shortage: is_full || lacks_descriptors,
            cause: Some(Cause::Io(AssertUnwindSafe(copy_of(cause)))),
        }))
    }

    /// An error that this one causes, with a new kind and message. It keeps [`Error::io_kind`].
    ///
    /// This error is its source, unless that would make a chain of more than eight. Then this error
    /// is left out of the chain, so that the first causes stay.
    #[doc(alias("context", "wrap"))]
    #[cold]
    pub fn leading_to(&self, kind: ErrorKind, message: impl Into<String>) -> Self {
        let chain_length = iter::successors(Some(self), |error| error.earlier()).count();
        let source = match self.earlier() {
            Some(earlier) if chain_length >= MAX_CHAIN_ERRORS => earlier,
            _ => self,
        };
        let cause = Some(Cause::Earlier(source.clone()));
        Self(Arc::new(Details { kind, message: message.into(), cause, ..*self.0 }))
    }

    fn earlier(&self) -> Option<&Self> {
        match &self.0.cause {
            Some(Cause::Earlier(earlier)) => Some(earlier),
            _ => None,
        }
    }

    /// The refusal of evidence because of `finding`, a clause such as "it has expired".
    #[cold]
    pub fn untrusted(finding: impl fmt::Display) -> Self {
        let message = format!("the evidence is refused: {finding}; send nothing secret there");
        Self::new(ErrorKind::Untrusted, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The operating system's reason, such as a full disk, if there was one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.io_kind
    }

    /// Whether the cause is a lack of disk space or of file descriptors, so that a retry can succeed
    /// once some are freed.
    #[doc(hidden)]
    pub fn is_shortage(&self) -> bool {
        self.0.is_shortage
    }
}

/// Whether the process or the system has too many open files, which has no `io::ErrorKind`.
#[doc(hidden)]
pub fn lacks_descriptors(cause: &io::Error) -> bool {
    // Every Unix has these numbers.
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    cfg!(unix) && matches!(cause.raw_os_error(), Some(ENFILE | EMFILE))
}

/// An `io::Error` cannot be cloned. The copy has the same kind, code and message.
fn copy_of(cause: &io::Error) -> io::Error {
    match cause.raw_os_error() {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::new(cause.kind(), cause.to_string()),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.0.cause.as_ref()? {
            Cause::Io(AssertUnwindSafe(cause)) => Some(cause),
            Cause::Earlier(cause) => Some(cause),
            Cause::Crypto(cause) => Some(cause),
            Cause::Proof(cause) => Some(cause),
        }
    }
}

impl From<sealstone_crypto::Error> for Error {
    fn from(cause: sealstone_crypto::Error) -> Self {
        use sealstone_crypto::Error::{Exhausted, Forged, NoMemory};
        let (kind, advice) = match cause {
            Forged => (ErrorKind::Tampered, "restore the data from a trusted copy"),
            Exhausted => (ErrorKind::InvalidInput, "use smaller tables or fewer snapshots"),
            NoMemory => (ErrorKind::Unavailable, "free some, or use another key"),
            _ => (ErrorKind::Unavailable, "check the machine's entropy source"),
        };
        Self::with_cause(kind, format!("{cause}; {advice}"), Some(Cause::Crypto(cause)))
    }
}

impl From<sealstone_proof::Error> for Error {
    fn from(cause: sealstone_proof::Error) -> Self {
        let kind = match cause {
            sealstone_proof::Error::NotAKey => ErrorKind::InvalidInput,
            _ => ErrorKind::Untrusted,
        };
        Self::with_cause(kind, cause.to_string(), Some(Cause::Proof(cause)))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as StdError;
    use std::panic::{RefUnwindSafe, UnwindSafe};

    use super::*;

    /// Callers rely on these traits, and a new field can take them away unnoticed.
    const _: () = {
        const fn has_traits<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
        has_traits::<Error>();
    };

    fn source_of<T: StdError + 'static>(error: &Error) -> &T {
        error.source().unwrap().downcast_ref().unwrap()
    }

    #[test]
    fn the_source_of_an_io_error_has_its_kind_code_and_message() {
        let causes = [
            io::Error::from_raw_os_error(28),
            io::ErrorKind::TimedOut.into(),
            io::Error::new(io::ErrorKind::InvalidData, "bad sector"),
        ];
        for cause in causes {
            let error = Error::io("read it", &cause);
            let source: &io::Error = source_of(&error);
            assert_eq!(source.kind(), cause.kind());
            assert_eq!(source.raw_os_error(), cause.raw_os_error());
            assert_eq!(source.to_string(), cause.to_string());
        }
    }

    #[test]
    fn an_earlier_error_is_the_source_even_from_inside_an_io_error() {
        let first = Error::new(ErrorKind::Tampered, "first");
        assert!(first.source().is_none());

        let second = first.leading_to(ErrorKind::Unavailable, "second");
        assert_eq!(format!("{second:?}"), "Unavailable: second");
        assert_eq!(format!("{:?}", source_of::<Error>(&second)), "Tampered: first");

        let unwrapped = Error::io("read it", &io::Error::other(first));
        assert_eq!(format!("{unwrapped:?}"), "Tampered: cannot read it: first");
        assert_eq!(source_of::<Error>(&unwrapped).to_string(), "first");
    }

    #[test]
    fn a_converted_error_is_the_source() {
        let forged = sealstone_crypto::Error::Forged;
        assert_eq!(source_of::<sealstone_crypto::Error>(&forged.into()), &forged);
        let stale = sealstone_proof::Error::Stale;
        assert_eq!(source_of::<sealstone_proof::Error>(&stale.into()), &stale);
    }

    #[test]
    fn a_chain_stops_growing_and_keeps_its_first_cause() {
        let mut error = Error::io("write it", &io::Error::from_raw_os_error(28));
        for _ in 0..100_000 {
            error = error.leading_to(ErrorKind::Unavailable, "again");
        }

        let chain: Vec<_> = iter::successors(error.source(), |&cause| cause.source()).collect();
        assert_eq!(chain.len(), MAX_CHAIN_ERRORS);
        let first: &io::Error = chain.last().unwrap().downcast_ref().unwrap();
        assert_eq!(first.raw_os_error(), Some(28));
    }
}

//! Why a command ends early, and the exit code for it.

use std::{fmt, io};

use sealstone::ErrorKind;
use serde::{Deserialize, Serialize};

/// The library's advice that names its own calls, each with what to do on the command line instead.
const ADVICE: [(&str, &str); 6] = [
    ("empty it with clear", "remove its entries with `sealstone delete DIR KEY`"),
    ("call abandon_keyspace", "pass --abandon-secret"),
    ("open the store with keyspace_secrets", "pass --secrets"),
    ("open it once with retain_changes", "turn it on with `sealstone retain-changes DIR SIZE`"),
    ("open the store once with reset_time", "run `sealstone reset-time DIR`"),
    (
        "copy a snapshot, and follow from its cursor",
        "take a new cursor with --cursor, then export the store, and follow from that cursor",
    ),
];

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    NotFound = 1,
    BadInput = 2,
    WrongKey = 3,
    Tampered = 4,
    NotFresh = 5,
    Other = 6,
    Lagged = 7,
    Erased = 8,
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The reader of the output has closed it, as `head` does. That is no error.
    PipeClosed,
    Error {
        code: Code,
        message: String,
    },
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self::Error { code, message: message.into() }
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(Code::BadInput, message)
    }

    pub fn no_key() -> Self {
        Self::new(Code::NotFound, "the key was not found")
    }

    /// A file that the user named and that cannot be used is bad input, whatever the cause.
    pub fn bad_file(error: sealstone::Error) -> Self {
        Self::bad_input(error.to_string())
    }

    pub fn io(action: impl fmt::Display, cause: &io::Error) -> Self {
        Self::new(Code::Other, format!("cannot {action}: {cause}"))
    }

    /// For a failed write to standard output.
    pub fn stdout(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => sealstone::Error::io("write to standard output", &cause).into(),
        }
    }

    pub fn code(&self) -> Code {
        match self {
            Self::Error { code, .. } => *code,
            Self::PipeClosed => Code::Other,
        }
    }

    pub fn map_message(self, change: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Error { code, message } => Self::new(code, change(message)),
            Self::PipeClosed => self,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error { message, .. } => f.write_str(message),
            Self::PipeClosed => f.write_str("standard output is closed"),
        }
    }
}

impl From<sealstone::Error> for Failure {
    fn from(error: sealstone::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidInput => Code::BadInput,
            ErrorKind::WrongKey => Code::WrongKey,
            ErrorKind::Tampered | ErrorKind::Untrusted => Code::Tampered,
            ErrorKind::Rollback | ErrorKind::Fenced => Code::NotFresh,
            ErrorKind::Lagged => Code::Lagged,
            ErrorKind::Erased => Code::Erased,
            _ => Code::Other,
        };
        let mut message = error.to_string();
        for (for_library, for_command_line) in ADVICE {
            message = message.replace(for_library, for_command_line);
        }
        Self::new(code, message)
    }
}

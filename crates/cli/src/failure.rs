use std::io;

use sealstone::ErrorKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    NotFound = 1,
    BadInput = 2,
    WrongKey = 3,
    Tampered = 4,
    NotFresh = 5,
    Other = 6,
}

/// Why a command ends early.
#[derive(Debug)]
pub enum Failure {
    /// Whoever reads the output has seen enough, which is no error.
    PipeClosed,
    Stop {
        code: Code,
        message: String,
    },
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self::Stop { code, message: message.into() }
    }

    /// For a file that the user named and that cannot be used, whatever the cause.
    pub fn bad_input(error: sealstone::Error) -> Self {
        Self::new(Code::BadInput, error.to_string())
    }

    pub fn io(action: impl std::fmt::Display, cause: &io::Error) -> Self {
        Self::new(Code::Other, format!("cannot {action}: {cause}"))
    }

    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Stop { code, message } => Self::new(code, reword(message)),
            Self::PipeClosed => self,
        }
    }

    pub fn of_output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => sealstone::Error::io("write to standard output", &cause).into(),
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
            _ => Code::Other,
        };
        Self::new(code, error.to_string())
    }
}

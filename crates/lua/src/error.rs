//! The errors of functions that are written in Rust and called from Lua.

use crate::invocation::Failure;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    /// Lua gets this text, after the position of the caller.
    Message(String),
    /// Lua gets "bad argument #`position` to 'function' (`problem`)".
    Argument { position: usize, problem: String },
    /// Lua gets the value that `Stack::throw` has stored.
    Thrown,
    /// The run is over.
    Fatal(Failure),
}

impl Error {
    pub fn message(text: impl Into<String>) -> Self {
        Self::Message(text.into())
    }

    pub fn argument(position: usize, problem: impl Into<String>) -> Self {
        Self::Argument { position, problem: problem.into() }
    }
}

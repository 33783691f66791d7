//! Why the copy of one key ends early.

use crate::failure::{Code, Failure};

pub enum Stop {
    /// The key has been deleted or has expired, so there is nothing to copy.
    Gone,
    /// The key changed while it was read, so another attempt may succeed.
    Changed,
    /// The key cannot be copied, for this reason. The import goes on.
    LeftOut(String),
    /// The whole import ends.
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub fn unexpected_reply() -> Failure {
    Failure::new(Code::Other, "the server's reply is not one that Redis gives")
}

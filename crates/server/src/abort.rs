//! Why a command ends without its usual reply.

use std::borrow::Cow;

use sealstone::Error;

pub(crate) type Outcome<T = ()> = Result<T, Abort>;

/// Every kind but `Mistake` ends the whole transaction or script, and undoes its writes.
#[derive(Debug)]
pub(crate) enum Abort {
    /// The client's own mistake. This is the text of the error reply, which begins with its code. As in
    /// Redis, nothing is undone, so a command must find its mistakes before it writes.
    Mistake(Cow<'static, str>),
    Store(Error),
    /// The reply, with what the command holds to make it, is over the limit of a message.
    TooLarge,
    /// The reply does not fit in what is left of the memory budget. The command runs again later.
    NeedsMemory,
    /// A commit has failed, and may yet take effect. The command runs again once the store has settled that.
    StoreInDoubt,
    /// The store takes no write until those before have been committed. The command runs again then.
    WritesPaused,
    /// A read has taken too many steps for the event loop. It runs again on another thread.
    TooSlow,
}

impl Abort {
    pub const fn mistake(text: &'static str) -> Self {
        Self::Mistake(Cow::Borrowed(text))
    }

    /// Whether the command waits, and then runs again from its start.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::NeedsMemory | Self::StoreInDoubt | Self::WritesPaused)
    }
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

/// An [`Abort::Mistake`] with a formatted text.
macro_rules! mistake {
    ($($text:tt)*) => {
        $crate::abort::Abort::Mistake(format!($($text)*).into())
    };
}
pub(crate) use mistake;

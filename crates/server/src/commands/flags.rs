//! What the table says about a command, beside its name and its function.

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Flags: u16 {
        /// It reads keys of the selected database, and writes none.
        const READ = 1;
        /// It may write keys of the selected database.
        const WRITE = 1 << 1;
        /// It may wait for a key to change.
        const BLOCKING = 1 << 2;
        /// A user who may only read cannot send it, though it writes no key.
        const WRITER_ONLY = 1 << 3;
        /// It concerns all databases, so a user who is limited to some cannot send it.
        const ALL_DATABASES = 1 << 4;
        const ADMIN_ONLY = 1 << 5;
        /// A client that the socket or its certificate lets in may send it before it has logged in.
        const BEFORE_LOGIN = 1 << 6;
        /// Anyone who can connect may send it.
        const PUBLIC = 1 << 7;
        const NO_SCRIPT = 1 << 8;
        /// It is refused inside `MULTI`.
        const NO_MULTI = 1 << 9;
        /// It runs at once inside `MULTI`.
        const NOT_QUEUED = 1 << 10;
        /// A RESP2 client may send it while it has subscriptions.
        const WHILE_SUBSCRIBED = 1 << 11;
        /// Its replies are messages, which `CLIENT REPLY` does not turn off.
        const PUSHES = 1 << 12;
    }
}

/// Which of a command's arguments are keys. Only `COMMAND` tells of this.
#[derive(Clone, Copy)]
pub(crate) enum Keys {
    None,
    /// Every `step`th position from `first` to `last`. A negative one counts from the end.
    Fixed {
        first: i8,
        last: i8,
        step: i8,
    },
    /// It depends on the arguments.
    Movable,
}

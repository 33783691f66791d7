//! The list of the families of data commands.

use bytes::Bytes;

use super::context::{Abort, Access, Context};
use super::echo::EchoCommand;
use super::keys::KeyCommand;
use super::ranges::RangeCommand;
use super::strings::StringCommand;
use crate::commands::arguments::ParseResult;

pub(crate) enum DataCommand {
    String(StringCommand),
    Key(KeyCommand),
    Range(RangeCommand),
    Echo(EchoCommand),
}

impl DataCommand {
    /// Does nothing, and replies `OK`.
    pub const REPLY_OK: Self = Self::Echo(EchoCommand::Status("OK"));

    #[inline]
    pub(in crate::commands) fn parse(
        name: &[u8],
        arguments: &mut Vec<Bytes>,
    ) -> ParseResult<Option<Self>> {
        if let Some(command) = StringCommand::parse(name, arguments)? {
            return Ok(Some(Self::String(command)));
        }
        if let Some(command) = KeyCommand::parse(name, arguments)? {
            return Ok(Some(Self::Key(command)));
        }
        if let Some(command) = RangeCommand::parse(name, arguments)? {
            return Ok(Some(Self::Range(command)));
        }
        Ok(EchoCommand::parse(name, arguments)?.map(Self::Echo))
    }

    #[inline]
    pub(super) fn access(&self) -> Access {
        match self {
            Self::String(command) => command.access(),
            Self::Key(command) => command.access(),
            Self::Range(command) => command.access(),
            Self::Echo(_) => Access::SingleRead,
        }
    }

    #[inline]
    pub(super) fn execute(&self, context: &mut Context) -> Result<(), Abort> {
        match self {
            Self::String(command) => command.execute(context),
            Self::Key(command) => command.execute(context),
            Self::Range(command) => command.execute(context),
            Self::Echo(command) => command.execute(context),
        }
    }

    pub fn writes(&self) -> bool {
        matches!(self.access(), Access::BlindPut | Access::Update | Access::Write)
    }

    /// Calls `put` with each key and value. The command's access must be [`Access::BlindPut`].
    #[inline]
    pub(super) fn visit_blind_puts(&self, put: impl FnMut(&Bytes, &Bytes)) {
        match self {
            Self::String(command) => command.visit_blind_puts(put),
            _ => unreachable!("only strings have blind puts"),
        }
    }
}

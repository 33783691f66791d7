//! Converts between RESP and Lua's values.

mod reader;
mod writer;

pub use reader::{error_table, read_reply, wrap};
pub use writer::{ReplyWriter, until_nul};

//! The commands. `table.rs` defines each one once: its name, its number of arguments, its flags and the
//! function that runs it. Those functions are in one file for each family:
//!
//! | Folder | Its functions get | They may |
//! |---|---|---|
//! | `data/` | A [`Context`] | Read and write keys. They may be undone and run again, or run on another thread |
//! | `control/` | A [`Session`] | Also see the client and the server, run other commands, and start a [`Job`] |
//!
//! # Adding a command
//!
//! Write its function in its family's file, and add a row to `table.rs`. List it in
//! `docs/reference/commands.md`, which a test compares with the table. If Redis has it, add it to the
//! comparison in `tests/services`.

mod arguments;
mod context;
mod control;
mod data;
mod flags;
mod session;
mod table;

pub(crate) use context::Context;
pub(crate) use flags::Flags;
pub(crate) use session::{Command, Deferred, Handler, Job, Lane, Session};
pub(crate) use table::TABLE;

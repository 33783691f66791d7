//! Runs Redis's Lua 5.1 scripts in a sandbox, within limits of time and memory.
//!
//! [`Scripts`] holds one interpreter and the compiled scripts. A script reaches data only through a [`Host`].
//! The calling thread needs 2 MiB of free stack.
//!
//! This crate is a part of `sealstone-server`, and has no stable API of its own.

mod budget;
mod cache;
mod error;
mod invocation;
mod keys;
mod library;
mod number;
mod resp;
mod run_state;
mod scripts;
mod shebang;
#[allow(unsafe_code)]
mod vm;

pub use cache::{Origin, Script};
pub use invocation::{Failure, Host, Invocation, Limits, Protocol, Stopped};
pub use scripts::Scripts;

//! The work of the commands that run on a store's files or, just the same, inside its server.
//!
//! To add a request:
//!
//! 1. Add a variant to [`Request`].
//! 2. Answer it in `commands/serve/admin.rs`.
//! 3. Give its command a [`Target`], and send it with [`RunningServer::run`].

mod client;
pub mod exchange;
pub mod keys;
mod request;
pub mod socket;
pub mod stats;
pub mod tasks;

pub use client::{Place, RunningServer, Target};
pub use request::{Envelope, Request, encode_reply};

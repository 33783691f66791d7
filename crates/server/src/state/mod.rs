//! What the server remembers, for all connections ([`Server`]) and for each one ([`Connection`]).
//!
//! No lock of this crate is held while another of them is taken.

mod connection;
mod cursors;
mod limits;
mod permits;
mod server;
mod setup;
mod watches;

pub(crate) use connection::{Auth, Connection};
pub(crate) use cursors::Cursors;
pub use limits::Limits;
pub use server::{Owner, Server};
pub(crate) use setup::ActiveSetup;
pub use setup::Setup;
pub(crate) use watches::{KeyRange, Modified, Watch};

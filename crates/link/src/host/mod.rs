//! The host's end of the link. `server` gives each connection a thread, and passes its requests on.

mod acceptors;
mod directory;
mod files;
pub(crate) mod framing;
mod multiplexer;
mod outbound;
mod relayed_client;
mod rings;
mod server;
mod services;

pub use multiplexer::Multiplexer;
pub use rings::InProcess;
pub use server::{ClientRoute, Host};
pub use services::Services;

//! What a [`Server`]'s threads share: its limits, its settings and its counters.
//!
//! No lock of this crate is held while another of them is taken.

mod cursors;
mod limits;
mod server;
mod settings;
mod status;
mod users;

pub(crate) use cursors::Cursors;
pub use limits::Limits;
pub(crate) use server::Arrival;
pub use server::{Owner, Server};
pub use settings::Setup;
pub(crate) use settings::{ActiveTls, Settings};
pub(crate) use status::LOG_TARGET;
pub use status::Status;
pub use users::{Role, User};

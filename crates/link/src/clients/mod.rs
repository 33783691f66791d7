//! The enclave's end of its clients' traffic: sockets that never block, and one call that waits for any of them.
//!
//! The host owns the real sockets. It sees and can change their bytes, so speak TLS over them.

mod channel;
mod poller;
mod socket;

pub use channel::{ClientChannel, ClientWaker};
pub use poller::{ClientEvent, Clients};
pub use socket::ClientSocket;

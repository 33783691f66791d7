//! The sockets over which the link runs.
//!
//! | Socket | Used by | What keeps the host's other users out |
//! |---|---|---|
//! | Loopback TCP | SGX | The token |
//! | vsock | Nitro Enclaves | The peer's context id (CID) |
//! | Unix | Trying the link without an enclave | The socket's permissions |

#[cfg(unix)]
mod local;
mod stream;
#[cfg(unix)]
mod vsock;

#[cfg(unix)]
pub use local::{Listener, LocalAddress};
pub use stream::{Pipe, Stream};

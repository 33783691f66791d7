//! Sockets, TLS, and what the operating system grants them. Nothing here knows RESP or the store.

pub(crate) mod descriptors;
#[cfg(unix)]
pub(crate) mod keepalive;
pub(crate) mod poller;
pub(crate) mod stream;
#[cfg(unix)]
mod system_poller;
#[cfg(any(not(unix), test))]
mod threaded_poller;
pub(crate) mod tls;
pub(crate) mod transport;

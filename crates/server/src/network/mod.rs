//! Sockets, TLS, and what the operating system grants them. Nothing here knows RESP or the store.

pub(crate) mod descriptors;
#[cfg(unix)]
pub(crate) mod keepalive;
#[cfg(unix)]
pub(crate) mod poller;
pub(crate) mod stream;
#[cfg(any(not(unix), test))]
pub(crate) mod threaded_poller;
pub(crate) mod tls;
pub(crate) mod transport;

#[cfg(not(unix))]
pub(crate) use threaded_poller as poller;

//! The link between an enclave and its host. Use it as `sealstone::tee::sgx::HostLink` or
//! `sealstone::tee::nitro::HostLink`; only what that shows is API.
//!
//! An enclave has no files, and a Nitro enclave has no network either. So a process on the host serves
//! it one directory, quotes and connections. That process is not trusted: the engine verifies every
//! file, and TLS ends in the enclave. The link's own checks only protect the host from its other users.
//!
//! Each module imports only from the rows below it:
//!
//! | Modules | Job |
//! |---|---|
//! | `host` | The host's end |
//! | `storage`, `network`, `clients` | The enclave's files, its connections to services, and its clients |
//! | `client` | The enclave's end, with its pool of connections |
//! | `prefetch` | Reads that are sent in batches, before they are needed |
//! | `wire`, `frames` | The protocol of requests, and that of the clients' traffic |
//! | `ring` | A connection through memory that both ends share |
//! | `transport` | Loopback TCP, vsock and Unix sockets |
//! | `token`, `quoter`, `sync` | The secret that opens a link over TCP, and the trait of SGX's quoting service |

#![forbid(unsafe_code)]

mod client;
mod clients;
mod frames;
#[cfg(all(unix, any(test, feature = "fuzzing")))]
mod fuzzing;
#[cfg(unix)]
mod host;
mod network;
mod prefetch;
mod quoter;
mod ring;
mod storage;
mod sync;
mod token;
mod transport;
mod wire;

pub use client::{EnclaveIo, HostLink};
pub use clients::{ClientChannel, ClientEvent, ClientSocket, ClientWaker, Clients};
#[cfg(all(unix, feature = "fuzzing"))]
#[doc(hidden)]
pub use fuzzing::{fuzz_hostile_host, fuzz_link};
#[cfg(unix)]
pub use host::{ClientRoute, Host, InProcess, Multiplexer, Services};
pub use quoter::Quoter;
pub use ring::SharedMemory;
pub use token::Token;
#[cfg(unix)]
pub use transport::{Listener, LocalAddress};
pub use transport::{Pipe, Stream};

//! A connection through memory that the enclave and its host share, so that neither needs a system call.
//!
//! It has a queue of bytes each way. An end that must wait spins briefly, and then sleeps on the socket that
//! the connection began as. The other end then wakes it with one byte.
//!
//! All of that memory is the host's. Each end keeps its own index in private memory, reads the other's index
//! once, and checks it before it copies. So a hostile host can do only what it could do on a socket.

mod memory;
mod queue;
mod stream;
#[cfg(all(test, unix))]
mod tests;

#[cfg(unix)]
pub(crate) use memory::HeapWords;
pub use memory::SharedMemory;
pub(crate) use queue::RING_WORDS;
pub(crate) use stream::{End, RingStream};

//! The host's side of a connection: its socket, and the ring that may take that socket's place.

use std::io::{self, BufReader, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use crate::client::EnclaveIo;
use crate::ring::{End, HeapWords, RING_WORDS, RingStream, SharedMemory};
use crate::sync::locked;
use crate::transport::{Pipe, Stream};
use crate::wire::Connection;

/// Keeps each ring's memory alive for as long as the enclave may touch it.
static RINGS_IN_USE: Mutex<Vec<HeapWords>> = Mutex::new(Vec::new());

/// The socket of one of the enclave's connections.
pub struct LinkSocket {
    stream: Arc<Stream>,
    /// The address of the connection's ring.
    ring: Option<u64>,
}

/// Stands in for an SGX enclave, so that a program in the host's process can try rings.
#[doc(hidden)]
pub struct InProcess;

pub fn over_socket(stream: &Arc<Stream>) -> Connection {
    BufReader::new(Box::new(LinkSocket { stream: stream.clone(), ring: None }))
}

/// Returns the ring's address too.
pub fn over_ring(stream: &Arc<Stream>) -> (Connection, u64) {
    let memory = HeapWords::zeroed(RING_WORDS);
    let address = memory.address();
    locked(&RINGS_IN_USE).push(memory.clone());
    let socket = LinkSocket { stream: stream.clone(), ring: Some(address) };
    let ring = RingStream::new(End::Host, Box::new(memory), Box::new(socket));
    (BufReader::with_capacity(0, Box::new(ring)), address)
}

impl Drop for LinkSocket {
    /// The enclave may touch a ring until it closes its socket. So the memory is kept until then, or for ever.
    fn drop(&mut self) {
        let Some(address) = self.ring else { return };
        let _ = self.stream.shutdown(Shutdown::Write);
        let has_closed = match io::copy(&mut &*self.stream, &mut io::sink()) {
            Ok(_) => true,
            Err(cause) => cause.kind() == io::ErrorKind::ConnectionReset,
        };
        if has_closed {
            locked(&RINGS_IN_USE).retain(|memory| memory.address() != address);
        }
    }
}

impl Pipe for LinkSocket {}

impl Read for LinkSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&*self.stream).read(buffer)?;
        self.stream.acknowledge();
        Ok(count)
    }
}

impl Write for LinkSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.stream).write(bytes)
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        (&*self.stream).write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl EnclaveIo for InProcess {
    fn pipe(&self, socket: TcpStream) -> Box<dyn Pipe> {
        Box::new(Stream::Tcp(socket))
    }

    fn shared_memory(&self, address: u64, _: usize) -> Option<Box<dyn SharedMemory>> {
        let memory =
            locked(&RINGS_IN_USE).iter().find(|memory| memory.address() == address)?.clone();
        Some(Box::new(memory))
    }
}

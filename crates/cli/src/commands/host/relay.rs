//! Relays one client's connection to a Nitro enclave, or to an SGX enclave that listens on a port, as the notary
//! and the images of 0.1 do. Its TLS passes through unopened.
//!
//! An SGX enclave cannot time a socket out, so the relay does. It also queues the enclave's replies, so
//! that a client may send a whole pipeline before it reads. That takes three threads: one for the
//! requests, one that queues replies, and one that sends them.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, Scope};
use std::time::Duration;

use sealstone_link::Stream;

const CHUNK_BYTES: usize = 16 << 10;
const MAX_QUEUED_CHUNKS: usize = 8 << 10;
/// The read timeout until the enclave has first answered the client.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

struct Relay<'a> {
    client: &'a TcpStream,
    enclave: Stream,
    idle_time: Duration,
    /// Whether a reply was sent since the last read timeout. A client that is receiving is not idle.
    has_replied: AtomicBool,
}

/// Connects to an SGX enclave, which listens on loopback.
pub fn connect_to_port(port: u16) -> io::Result<Stream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    Ok(Stream::Tcp(stream))
}

pub fn relay(
    client: &TcpStream,
    connect_to_enclave: impl FnOnce() -> io::Result<Stream>,
    idle_time: Duration,
) -> io::Result<()> {
    // A client that sends nothing takes none of the enclave's connections.
    client.set_read_timeout(Some(HANDSHAKE_TIMEOUT.min(idle_time)))?;
    client.peek(&mut [0])?;

    let enclave = connect_to_enclave()?;
    client.set_write_timeout(Some(idle_time))?;
    client.set_nodelay(true)?;

    let relay = Relay { client, enclave, idle_time, has_replied: AtomicBool::new(false) };
    thread::scope(|scope| {
        let outcome = relay.run(scope);
        if outcome.is_err() {
            relay.shut_down();
        }
        outcome
    })
}

impl Relay<'_> {
    fn run<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_CHUNKS);
        thread::Builder::new().spawn_scoped(scope, move || self.queue_replies(sender))?;
        thread::Builder::new().spawn_scoped(scope, move || {
            let _ = self.send_replies(&receiver);
            self.shut_down();
        })?;

        self.forward_requests()?;
        // A client that has only finished sending still gets its replies.
        self.enclave.shutdown(Shutdown::Write)
    }

    fn forward_requests(&self) -> io::Result<()> {
        let is_active = || self.has_replied.swap(false, Relaxed);
        read_chunks(self.client, is_active, |chunk| (&self.enclave).write_all(chunk))
    }

    fn queue_replies(&self, queue: SyncSender<Vec<u8>>) -> io::Result<()> {
        read_chunks(
            &self.enclave,
            || false,
            |chunk| {
                self.enclave.acknowledge();
                queue.send(chunk.into()).map_err(io::Error::other)
            },
        )
    }

    fn send_replies(&self, queue: &Receiver<Vec<u8>>) -> io::Result<()> {
        let mut client = self.client;
        for (index, chunk) in queue.iter().enumerate() {
            if index == 0 {
                let _ = client.set_read_timeout(Some(self.idle_time));
            }
            client.write_all(&chunk)?;
            self.has_replied.store(true, Relaxed);
        }
        Ok(())
    }

    /// Ends the reads and writes of all three threads.
    fn shut_down(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.enclave.shutdown(Shutdown::Both);
    }
}

/// Gives `consume` all that comes from `stream`. A read timeout is an error, unless `is_active`.
fn read_chunks(
    mut stream: impl Read,
    is_active: impl Fn() -> bool,
    mut consume: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => consume(&buffer[..count])?,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && is_active() => {}
            Err(cause) => return Err(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::thread::JoinHandle;

    use super::*;

    /// Connects a client, through a relay, to a stand-in for the enclave that echoes what it gets.
    fn connect(idle_time: Duration) -> (TcpStream, JoinHandle<io::Result<()>>) {
        let enclave = TcpListener::bind("127.0.0.1:0").unwrap();
        let enclave_port = enclave.local_addr().unwrap().port();
        thread::spawn(move || {
            let (stream, _) = enclave.accept()?;
            io::copy(&mut &stream, &mut &stream)
        });

        let host = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(host.local_addr().unwrap()).unwrap();
        let (accepted, _) = host.accept().unwrap();
        (
            client,
            thread::spawn(move || relay(&accepted, || connect_to_port(enclave_port), idle_time)),
        )
    }

    #[test]
    fn a_client_that_sends_everything_before_it_reads_gets_all_its_replies() {
        let (mut client, relay) = connect(Duration::from_secs(60));
        // This is more than the sockets' own buffers hold.
        let requests = b"0123456789".repeat(3 << 20);
        client.write_all(&requests).unwrap();
        client.shutdown(Shutdown::Write).unwrap();

        let mut replies = Vec::new();
        client.read_to_end(&mut replies).unwrap();
        assert!(replies == requests);
        relay.join().unwrap().unwrap();
    }

    #[test]
    fn a_client_that_falls_silent_is_disconnected() {
        let (mut client, relay) = connect(Duration::from_secs(1));
        client.write_all(b"hello").unwrap();

        let mut replies = Vec::new();
        client.read_to_end(&mut replies).unwrap();
        assert_eq!(replies, b"hello");
        assert_eq!(relay.join().unwrap().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}

//! A client's byte stream, with or without TLS. No call blocks.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

use super::poller::Socket;

/// How much TLS encrypts ahead of the socket.
const TLS_BUFFER_BYTES: usize = 16 << 10;

pub(crate) struct Transport {
    pub socket: Socket,
    pub tls: Option<Box<ServerConnection>>,
    /// Whether the client has finished sending.
    has_ended: bool,
}

impl Transport {
    pub fn new(socket: Socket, config: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let mut tls = config.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        if let Some(tls) = &mut tls {
            tls.set_buffer_limit(Some(TLS_BUFFER_BYTES));
        }
        Ok(Self { socket, tls: tls.map(Box::new), has_ended: false })
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    #[inline]
    pub fn is_readable(&self) -> bool {
        !self.has_ended && self.socket.is_readable()
    }

    /// Reads once from the socket into `buffer`, which must not be empty, and passes on the plaintext.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8], mut receive: impl FnMut(&[u8])) -> io::Result<()> {
        let Some(count) = unless_blocked(self.socket.read(buffer))? else { return Ok(()) };
        self.has_ended = count == 0;
        let mut received = &buffer[..count];
        let Some(tls) = &mut self.tls else {
            receive(received);
            return Ok(());
        };

        while !received.is_empty() && !self.has_ended {
            tls.read_tls(&mut received)?;
            let state = tls.process_new_packets().map_err(io::Error::other)?;
            self.has_ended = state.peer_has_closed();

            let mut reader = tls.reader();
            while let Some(plaintext @ [_, ..]) = unless_blocked(reader.fill_buf())? {
                receive(plaintext);
                let count = plaintext.len();
                reader.consume(count);
            }
        }
        Ok(())
    }

    /// Takes as much of `bytes` as it can, and returns how much. With no bytes, it sends what TLS has left.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = bytes;
        while !self.socket.is_write_blocked() {
            let taken = match &mut self.tls {
                Some(tls) if tls.wants_write() => {
                    unless_blocked(tls.write_tls(&mut self.socket))?.and(None)
                }
                _ if rest.is_empty() => break,
                Some(tls) => Some(tls.writer().write(rest)?),
                None => unless_blocked(self.socket.write(rest))?,
            };
            rest = &rest[taken.unwrap_or(0)..];
        }
        Ok(bytes.len() - rest.len())
    }

    /// Whether all that it has taken has reached the socket.
    pub fn is_flushed(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| !tls.wants_write())
    }
}

impl Drop for Transport {
    /// This also sends the alert of a handshake that has failed.
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            let _ = self.write(&[]);
        }
    }
}

#[inline]
fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

//! The enclave's connections to and from other machines. Each passes through the host, so it must carry TLS.

use std::io::{self, Read, Write};
use std::sync::Mutex;
use std::time::Duration;

use sealstone_platform::{Connector, Socket};

use crate::client::HostLink;
use crate::sync::locked;
#[cfg(unix)]
use crate::transport::Stream;
use crate::wire::{Call, Connection, MAX_DATA_BYTES, Request, read_reply_into};

/// A socket of the host's, for an enclave that cannot time a read out by itself.
struct HostSocket {
    connection: Mutex<Connection>,
    timeout: Duration,
}

impl Connector for HostLink {
    fn connect(&self, host: &str, port: u16, timeout: Duration) -> io::Result<Box<dyn Socket>> {
        let request = Request { number: port.into(), ..Request::new(Call::Connect, host) };
        if !self.is_over_tcp() {
            let mut stream = self.new_stream(Some(timeout))?;
            request.call_unbuffered(&mut stream, 0)?;
            return Ok(Box::new(stream));
        }

        let mut connection = self.take_connection()?;
        let data = &millis(timeout).to_le_bytes();
        Request { call: Call::OpenSocket, data, ..request }.call(&mut connection, 0)?;
        Ok(Box::new(HostSocket { connection: connection.into(), timeout }))
    }
}

impl Read for HostSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(MAX_DATA_BYTES);
        let request = Request { number: millis(self.timeout), ..Request::new(Call::Receive, "") };
        let connection = &mut *locked(&self.connection);
        request.send_with_length(connection.get_mut(), length)?;
        read_reply_into(connection, &mut buffer[..length])
    }
}

impl Write for HostSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let data = &bytes[..bytes.len().min(MAX_DATA_BYTES)];
        let request =
            Request { number: millis(self.timeout), data, ..Request::new(Call::Send, "") };
        request.call(&mut locked(&self.connection), 0)?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Socket for HostSocket {
    fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.timeout = timeout;
        Ok(())
    }
}

fn millis(timeout: Duration) -> u64 {
    timeout.as_millis().try_into().unwrap_or(u64::MAX)
}

#[cfg(unix)]
impl HostLink {
    /// Waits for the next client that connects to the host's `--listen` address. **The host sees and can
    /// change this traffic**, so speak TLS over it.
    ///
    /// Over vsock the result is no Unix socket, so it cannot tell its addresses. All else works.
    ///
    /// # Errors
    /// If the host has gone, or if this link is not from [`HostLink::at`].
    pub fn accept(&self) -> io::Result<std::os::unix::net::UnixStream> {
        let mut stream = self.new_stream(None)?;
        Request::new(Call::Accept, "").call_unbuffered(&mut stream, 0)?;
        match stream {
            Stream::Local(socket) => Ok(socket),
            Stream::Tcp(_) => Err(io::Error::other("a link over TCP carries no clients")),
        }
    }
}

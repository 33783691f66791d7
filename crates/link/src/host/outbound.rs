//! Connects an enclave to the services that it is allowed to reach. Its TLS passes through unopened.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use super::framing::{read_request, reply};
use crate::transport::Stream;
use crate::wire::{Call, Connection, MAX_DATA_BYTES, Request};

/// `None` allows any.
type Allowed<'a> = Option<&'a [(String, u16)]>;

/// For each of a name's addresses. It is under a client's default timeout, so that a second address
/// gets its turn.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Answers a request to connect, and then relays until either side has closed.
pub fn relay(enclave: &Stream, request: Request, allowed: Allowed) -> io::Result<()> {
    let service = match connect(request, allowed, Duration::MAX) {
        Ok(service) => service,
        Err(cause) => return reply(enclave, Err(cause)),
    };
    reply(enclave, Ok(&[]))?;

    // Ending either direction ends both, so a service that never closes holds no thread.
    let copy = |mut from: &Stream, mut to: &Stream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(&service, enclave))?;
        copy(enclave, &service);
        Ok(())
    })
}

/// Answers a request to open a socket, and then those to send and receive on it. Each has a timeout.
pub fn serve_socket(
    enclave: &mut Connection,
    request: Request,
    allowed: Allowed,
) -> io::Result<()> {
    let millis = request.data.try_into().map_err(|_| ErrorKind::InvalidData)?;
    let mut service = match connect(request, allowed, timeout(u64::from_le_bytes(millis))) {
        Ok(service) => service,
        Err(cause) => return reply(enclave.get_mut(), Err(cause)),
    };
    reply(enclave.get_mut(), Ok(&[]))?;

    let mut request_bytes = Vec::new();
    loop {
        let received = read_request(enclave, &mut request_bytes, MAX_DATA_BYTES)?;
        service.set_timeouts(Some(timeout(received.request.number)))?;
        let mut buffer = vec![0; received.length];
        let count = match received.request.call {
            Call::Send => service.write_all(received.request.data).map(|()| 0),
            Call::Receive => service.read(&mut buffer),
            _ => return Err(ErrorKind::InvalidData.into()),
        };
        let outcome = count.map(|count| &buffer[..count]).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => io::Error::new(cause.kind(), "it has timed out"),
            _ => cause,
        });
        reply(enclave.get_mut(), outcome)?;
    }
}

/// A socket refuses a timeout of zero.
fn timeout(millis: u64) -> Duration {
    Duration::from_millis(millis.max(1))
}

fn connect(request: Request, allowed: Allowed, timeout: Duration) -> io::Result<Stream> {
    let Request { name, number, .. } = request;
    let port = u16::try_from(number).map_err(|_| ErrorKind::InvalidInput)?;
    let is_wanted =
        |allowed: &(String, u16)| allowed.0.eq_ignore_ascii_case(name) && allowed.1 == port;
    if allowed.is_some_and(|allowed| !allowed.iter().any(is_wanted)) {
        let message =
            format!("the enclave's host does not allow it; give that --allow {name}:{number}");
        return Err(io::Error::new(ErrorKind::PermissionDenied, message));
    }

    let began = Instant::now();
    let mut last_error = ErrorKind::AddrNotAvailable.into();
    for address in (name, port).to_socket_addrs()? {
        let time_left = timeout.checked_sub(began.elapsed()).ok_or(ErrorKind::TimedOut)?;
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT.min(time_left)) {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                return Ok(Stream::Tcp(stream));
            }
            Err(cause) => last_error = cause,
        }
    }
    Err(last_error)
}

//! The link's protocol. Integers are little-endian.
//!
//! | Message | Fields, with their sizes in bytes |
//! |---|---|
//! | Request | call (1), length of the name (1), number (8), length (4), name, data |
//! | Reply | status (1), length (4), data |
//!
//! A request to read or receive has no data, and its length is that of the reply that it wants. A reply's status
//! is 0 for success. With any other status, its data is the text of an error.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};

use crate::transport::Pipe;

pub(crate) type Connection = BufReader<Box<dyn Pipe>>;

/// Replacing an enclave's image changes its measurement, so a later host must go on serving each version. The
/// second has added the calls from `Connect` on.
pub(crate) const VERSION: u64 = 2;
/// The most data in one request or read.
pub(crate) const MAX_DATA_BYTES: usize = 1 << 20;
pub(crate) const HEAD_BYTES: usize = 14;
pub(crate) const MAX_ERROR_BYTES: usize = 400;

/// An error's status is its index here, plus one. The last stands for any other kind.
pub(crate) const ERRORS: [ErrorKind; 8] = [
    ErrorKind::NotFound,
    ErrorKind::AlreadyExists,
    ErrorKind::UnexpectedEof,
    ErrorKind::WouldBlock,
    ErrorKind::StorageFull,
    ErrorKind::PermissionDenied,
    ErrorKind::InvalidInput,
    ErrorKind::Other,
];

/// The name becomes that of a directory on the host.
pub(crate) fn check_backup_name(name: &str) -> Result<(), &'static str> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && name.len() <= 128 {
        return Ok(());
    }
    Err(
        "a backup's name has up to 128 letters, digits, -, _ and ., and begins with a letter or a digit",
    )
}

/// On the wire, a call is its position here. So new ones go at the end, and into `CALLS` in `host/framing.rs`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Call {
    /// The first request on each connection. The data is the token, and the number the link's version.
    Hello,
    /// The reply has a line for each file: its size, a space and its name.
    List,
    Size,
    /// The number is the offset.
    Read,
    Delete,
    /// The number is 1 for an exclusive lock. It lasts until `Unlock`, or the connection's end.
    Lock,
    Unlock,
    CreateLog,
    AppendLog,
    SyncLog,
    CloseLog,
    /// A table belongs to its connection.
    CreateTable,
    /// It has no reply, so a table streams out without waiting. `FinishTable` reports any failure.
    AppendTable,
    FinishTable,
    Target,
    Quote,
    /// The enclave is ready. The number is the port on which it listens, unless it has sent `ClientEvents`.
    Announce,
    /// The name is a host, and the number a port. After the reply, the connection leads there.
    Connect,
    /// The reply comes when a client has connected to the host. The connection then leads to that client.
    #[cfg_attr(not(unix), allow(dead_code))]
    Accept,
    /// The reply is the host's present credentials for AWS, as JSON.
    Credentials,
    /// The reply is empty, or else the address of a ring, which then carries the connection.
    Ring,
    /// Like `Connect`, but the service is reached through `Send` and `Receive`. The data is a timeout in milliseconds.
    OpenSocket,
    /// The number is a timeout in milliseconds.
    Send,
    /// The number is a timeout in milliseconds. The reply may be shorter than was asked for, and is empty once the service has closed.
    Receive,
    /// After the reply, the connection carries the enclave's frames for its clients.
    ClientCommands,
    /// After the reply, the connection carries the host's frames from the clients.
    ClientEvents,
    /// The connection's later calls are for the backup of this name, and not for the store.
    UseBackup,
    /// The data is the enclave's latest report for the operator.
    Report,
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub call: Call,
    pub name: &'a str,
    pub number: u64,
    pub data: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(call: Call, name: &'a str) -> Self {
        Self { call, name, number: 0, data: &[] }
    }

    /// Sends the request, and reads no reply.
    pub fn send(&self, connection: &mut Connection) -> io::Result<()> {
        self.send_with_length(connection.get_mut(), self.data.len())
    }

    /// Sends the request, and returns the data of its reply.
    pub fn call(&self, connection: &mut Connection, max_reply_bytes: usize) -> io::Result<Vec<u8>> {
        self.send(connection)?;
        read_reply(connection, max_reply_bytes)
    }

    /// Like [`Request::call`], but it reads no byte beyond the reply. What follows may be another protocol's.
    pub fn call_unbuffered(
        &self,
        stream: &mut (impl Read + Write),
        max_reply_bytes: usize,
    ) -> io::Result<Vec<u8>> {
        self.send_with_length(stream, self.data.len())?;
        read_reply(stream, max_reply_bytes)
    }

    /// Uses one write, because each may cost an enclave an exit.
    pub fn send_with_length(&self, stream: &mut impl Write, length: usize) -> io::Result<()> {
        let name_bytes = u8::try_from(self.name.len()).map_err(|_| ErrorKind::InvalidInput)?;
        let mut head = [0; HEAD_BYTES];
        head[..2].copy_from_slice(&[self.call as u8, name_bytes]);
        head[2..10].copy_from_slice(&self.number.to_le_bytes());
        head[10..].copy_from_slice(&(length as u32).to_le_bytes());
        write_parts(stream, [&head, self.name.as_bytes(), self.data])
    }
}

pub(crate) fn write_parts<const N: usize>(
    stream: &mut impl Write,
    parts: [&[u8]; N],
) -> io::Result<()> {
    // An enclave panics on an empty slice whose dangling address lies outside it.
    let mut slices: Vec<_> =
        parts.into_iter().filter(|part| !part.is_empty()).map(IoSlice::new).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match stream.write_vectored(rest) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => IoSlice::advance_slices(&mut rest, count),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

/// Returns the data of a reply, or the error that it reports.
pub(crate) fn read_reply(connection: &mut impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut reply = vec![0; reply_length(connection, max_bytes)?];
    receive(connection, &mut reply)?;
    Ok(reply)
}

/// Reads a reply into the start of `buffer`, and returns its length.
pub(crate) fn read_reply_into(connection: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let length = reply_length(connection, buffer.len())?;
    receive(connection, &mut buffer[..length])?;
    Ok(length)
}

/// Reads a reply that must fill `buffer`.
pub(crate) fn read_whole_reply(connection: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
    if read_reply_into(connection, buffer)? != buffer.len() {
        return Err(io::Error::other("the host's reply is too short"));
    }
    Ok(())
}

/// Reads the head of a reply. Returns the length of its data, or the error that it reports.
fn reply_length(connection: &mut impl Read, limit: usize) -> io::Result<usize> {
    let mut head = [0; 5];
    receive(connection, &mut head)?;
    let [status, length @ ..] = head;
    match (status, u32::from_le_bytes(length) as usize) {
        (0, length) if length <= limit => Ok(length),
        (1.., length) if length <= MAX_ERROR_BYTES => {
            let mut text = vec![0; length];
            receive(connection, &mut text)?;
            let kind = ERRORS.get(usize::from(status) - 1).copied().unwrap_or(ErrorKind::Other);
            Err(io::Error::new(kind, String::from_utf8_lossy(&text).replace(char::is_control, " ")))
        }
        _ => Err(io::Error::other("the host's reply is too long")),
    }
}

/// Never fails with `UnexpectedEof`. The engine would take that for a truncated file, and report tampering.
pub(crate) fn receive(connection: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
    connection
        .read_exact(buffer)
        .map_err(|cause| io::Error::other(format!("the link to the host broke ({cause})")))
}

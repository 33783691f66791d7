//! Reads requests and writes replies, as the host does.

use std::io::{self, ErrorKind, Read, Write};

use crate::wire::{Call, ERRORS, HEAD_BYTES, MAX_ERROR_BYTES, Request, write_parts};

const CALLS: [Call; 28] = {
    use Call::*;
    [
        Hello,
        List,
        Size,
        Read,
        Delete,
        Lock,
        Unlock,
        CreateLog,
        AppendLog,
        SyncLog,
        CloseLog,
        CreateTable,
        AppendTable,
        FinishTable,
        Target,
        Quote,
        Announce,
        Connect,
        Accept,
        Credentials,
        Ring,
        OpenSocket,
        Send,
        Receive,
        ClientCommands,
        ClientEvents,
        UseBackup,
        Report,
    ]
};

pub struct Received<'a> {
    pub request: Request<'a>,
    /// The length in its head. For a read, that is how many bytes are wanted.
    pub length: usize,
}

/// Reads the next request into `buffer`. One whose length is over `max_length` is an error.
pub fn read_request<'a>(
    input: &mut impl Read,
    buffer: &'a mut Vec<u8>,
    max_length: usize,
) -> io::Result<Received<'a>> {
    let mut head = [0; HEAD_BYTES];
    input.read_exact(&mut head)?;
    let [call, name_bytes, number @ .., a, b, c, d] = head;
    let call =
        CALLS.into_iter().find(|known| *known as u8 == call).ok_or(ErrorKind::InvalidData)?;
    let number = u64::from_le_bytes(number);
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    if length > max_length {
        return Err(ErrorKind::InvalidData.into());
    }

    let data_bytes = if matches!(call, Call::Read | Call::Receive) { 0 } else { length };
    buffer.resize(usize::from(name_bytes) + data_bytes, 0);
    input.read_exact(buffer)?;
    let (name, data) = buffer.split_at(name_bytes.into());
    let name = str::from_utf8(name).map_err(io::Error::other)?;
    Ok(Received { request: Request { call, name, number, data }, length })
}

pub fn reply(output: impl Write, outcome: io::Result<&[u8]>) -> io::Result<()> {
    match outcome {
        Ok(data) => write_reply(output, 0, data),
        Err(cause) => {
            let index = ERRORS.iter().position(|kind| *kind == cause.kind());
            let status = index.unwrap_or(ERRORS.len() - 1) as u8 + 1;
            let mut text = cause.to_string().into_bytes();
            text.truncate(MAX_ERROR_BYTES);
            write_reply(output, status, &text)
        }
    }
}

fn write_reply(mut output: impl Write, status: u8, data: &[u8]) -> io::Result<()> {
    write_parts(&mut output, [&[status], &(data.len() as u32).to_le_bytes(), data])
}

//! Exports a volume over NBD, with the fixed newstyle handshake. It has no authentication of its own, so
//! offer it only on a socket that nobody else can reach.

use std::io::{self, BufReader, Read, Write};

use sealstone_platform::{Error, ErrorKind};

use crate::{BLOCK_BYTES, Volume};

/// The largest read or write.
pub const MAX_REQUEST_BYTES: u32 = 32 << 20;
const MAX_OPTION_BYTES: u32 = 8 << 10;
const MAX_OPTIONS: usize = 256;

const OPTION_MAGIC: &[u8; 8] = b"IHAVEOPT";
const OPTION_REPLY_MAGIC: u64 = 0x0003_e889_0455_65a9;
const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;
const REPLY_HEAD_BYTES: usize = 16;

const FIXED_NEWSTYLE: u32 = 1;
const NO_ZEROES: u32 = 2;

mod option {
    pub const EXPORT_NAME: u32 = 1;
    pub const ABORT: u32 = 2;
    pub const LIST: u32 = 3;
    pub const INFO: u32 = 6;
    pub const GO: u32 = 7;
}

mod answer {
    pub const ACK: u32 = 1;
    pub const SERVER: u32 = 2;
    pub const INFO: u32 = 3;
    pub const UNSUPPORTED: u32 = 1 << 31 | 1;
    pub const INVALID: u32 = 1 << 31 | 3;
}

mod command {
    pub const READ: u16 = 0;
    pub const WRITE: u16 = 1;
    pub const DISCONNECT: u16 = 2;
    pub const FLUSH: u16 = 3;
    pub const TRIM: u16 = 4;
    pub const WRITE_ZEROES: u16 = 6;
    pub const FUA: u16 = 1;
    pub const NO_HOLE: u16 = 2;
}

const EPERM: u32 = 1;
const EIO: u32 = 5;
const EINVAL: u32 = 22;
const ENOSPC: u32 = 28;
const ESHUTDOWN: u32 = 108;

struct Connection<'a, S> {
    volume: &'a Volume,
    stream: BufReader<S>,
    report: &'a dyn Fn(&Error),
}

/// Serves one client until it leaves, and then flushes. Any export name gives the volume. A client learns
/// only an error's number, so `report` is told the rest.
pub fn serve(
    volume: &Volume,
    stream: impl Read + Write,
    report: &dyn Fn(&Error),
) -> io::Result<()> {
    let mut connection = Connection { volume, stream: BufReader::new(stream), report };
    let outcome = connection
        .negotiate()
        .and_then(|goes_on| if goes_on { connection.transmit() } else { Ok(()) });
    let _ = connection.flush().inspect_err(report);
    outcome.or_else(
        |cause| if cause.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(cause) },
    )
}

impl<S: Read + Write> Connection<'_, S> {
    /// Returns whether the client wants the export.
    fn negotiate(&mut self) -> io::Result<bool> {
        self.send(&[
            b"NBDMAGIC",
            OPTION_MAGIC,
            &((FIXED_NEWSTYLE | NO_ZEROES) as u16).to_be_bytes(),
        ])?;
        let flags = u32::from_be_bytes(self.take()?);
        ensure(flags & !(FIXED_NEWSTYLE | NO_ZEROES) == 0)?;
        // It has flags, flush, FUA, trim and zeroing, and a flush covers every connection.
        let features = 1
            | 1 << 2
            | 1 << 3
            | 1 << 5
            | 1 << 6
            | 1 << 8
            | u16::from(self.volume.is_read_only()) << 1;
        let export = [&self.volume.size().to_be_bytes()[..], &features.to_be_bytes()].concat();
        for _ in 0..MAX_OPTIONS {
            let (magic, option, length) =
                (self.take()?, u32::from_be_bytes(self.take()?), u32::from_be_bytes(self.take()?));
            ensure(magic == *OPTION_MAGIC && length <= MAX_OPTION_BYTES)?;
            let mut data = vec![0; length as usize];
            self.stream.read_exact(&mut data)?;
            let last_answer = match option {
                option::EXPORT_NAME => {
                    return self
                        .send(&[&export, if flags & NO_ZEROES == 0 { &[0; 124] } else { &[] }])
                        .map(|()| true);
                }
                option::ABORT => return self.answer(option, answer::ACK, &[]).map(|()| false),
                option::LIST if data.is_empty() => {
                    self.answer(option, answer::SERVER, &[0; 4]).map(|()| answer::ACK)?
                }
                option::INFO | option::GO if is_request_for_export(&data) => {
                    self.answer(option, answer::INFO, &[&[0, 0], &export[..]].concat())?;
                    let sizes =
                        [1, BLOCK_BYTES as u32, MAX_REQUEST_BYTES].map(u32::to_be_bytes).concat();
                    self.answer(option, answer::INFO, &[&[0, 3], &sizes[..]].concat())
                        .map(|()| answer::ACK)?
                }
                option::LIST | option::INFO | option::GO => answer::INVALID,
                _ => answer::UNSUPPORTED,
            };
            self.answer(option, last_answer, &[])?;
            if (option, last_answer) == (option::GO, answer::ACK) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn transmit(&mut self) -> io::Result<()> {
        let mut buffer = Vec::new();
        loop {
            ensure(u32::from_be_bytes(self.take()?) == REQUEST_MAGIC)?;
            let [flags, command] = [self.take()?, self.take()?].map(u16::from_be_bytes);
            let (cookie, offset, length) = (
                self.take::<8>()?,
                u64::from_be_bytes(self.take()?),
                u32::from_be_bytes(self.take()?),
            );
            let has_data = matches!(command, command::READ | command::WRITE);
            let fits = !has_data || length <= MAX_REQUEST_BYTES;
            buffer.resize(REPLY_HEAD_BYTES + if has_data && fits { length as usize } else { 0 }, 0);
            let (head, data) = buffer.split_at_mut(REPLY_HEAD_BYTES);
            match command {
                command::DISCONNECT => return Ok(()),
                command::WRITE if fits => self.stream.read_exact(data)?,
                command::WRITE => {
                    io::copy(&mut (&mut self.stream).take(length.into()), &mut io::sink())
                        .map(drop)?
                }
                _ => {}
            }
            let is_valid = fits && flags & !(command::FUA | command::NO_HOLE) == 0;
            let status =
                if is_valid { self.execute(command, flags, offset, length, data) } else { EINVAL };
            head.copy_from_slice(
                &[&REPLY_MAGIC.to_be_bytes()[..], &status.to_be_bytes(), &cookie].concat(),
            );
            let reply_bytes = if (command, status) == (command::READ, 0) {
                buffer.len()
            } else {
                REPLY_HEAD_BYTES
            };
            self.stream.get_mut().write_all(&buffer[..reply_bytes])?;
        }
    }

    fn execute(&self, command: u16, flags: u16, offset: u64, length: u32, data: &mut [u8]) -> u32 {
        let outcome = match command {
            command::READ => self.volume.read_at(data, offset),
            command::WRITE => self.volume.write_at(data, offset),
            command::FLUSH => self.flush(),
            // Every write goes to a new place, so keeping the space would promise nothing.
            command::TRIM | command::WRITE_ZEROES => self.volume.trim(offset, length.into()),
            _ => return EINVAL,
        };
        let Err(error) =
            outcome.and_then(|()| if flags & command::FUA == 0 { Ok(()) } else { self.flush() })
        else {
            return 0;
        };
        (self.report)(&error);
        match (error.kind(), error.io_kind()) {
            (ErrorKind::InvalidInput, _)
                if matches!(command, command::WRITE | command::WRITE_ZEROES) =>
            {
                ENOSPC
            }
            (ErrorKind::InvalidInput, _) => EINVAL,
            (ErrorKind::ReadOnly, _) => EPERM,
            (ErrorKind::Closed, _) => ESHUTDOWN,
            (
                _,
                Some(
                    io::ErrorKind::StorageFull
                    | io::ErrorKind::QuotaExceeded
                    | io::ErrorKind::FileTooLarge,
                ),
            ) => ENOSPC,
            _ => EIO,
        }
    }

    fn flush(&self) -> sealstone_platform::Result<()> {
        if self.volume.is_read_only() { Ok(()) } else { self.volume.flush() }
    }

    fn answer(&mut self, option: u32, kind: u32, data: &[u8]) -> io::Result<()> {
        let fields = [option, kind, data.len() as u32].map(u32::to_be_bytes).concat();
        self.send(&[&OPTION_REPLY_MAGIC.to_be_bytes(), &fields, data])
    }

    fn send(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.stream.get_mut().write_all(&parts.concat())
    }

    fn take<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes).map(|()| bytes)
    }
}

/// A name behind its length, and then a count of two-byte requests.
fn is_request_for_export(data: &[u8]) -> bool {
    let after_name = data
        .split_first_chunk()
        .and_then(|(length, rest)| rest.get(u32::from_be_bytes(*length) as usize..));
    let requests = after_name.and_then(<[u8]>::split_first_chunk);
    requests.is_some_and(|(count, rest)| rest.len() == 2 * usize::from(u16::from_be_bytes(*count)))
}

fn ensure(follows_protocol: bool) -> io::Result<()> {
    if follows_protocol {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidData, "the client does not speak NBD"))
    }
}

//! One connection: reading its requests, gathering those that can share a commit, and replying.

mod control;
mod multi;
mod proofs;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use rustls::ServerConnection;
use sealstone::{Db, ErrorKind};

use self::multi::Multi;
use crate::command::{self, Command, Data};
use crate::data::{Stop, Unit, Watched};
use crate::limits::Permit;
use crate::resp::{Parsed, Parser, Replies, size_of_request};
use crate::server::{Current, Server};
use crate::socket::{Socket, Stream, Wire};
use crate::{scheduling, tls};

const READ_BYTES: usize = 16 << 10;
/// Replies beyond this are sent without waiting for the rest of their pipeline.
const SEND_BYTES: usize = 16 << 10;

/// A client that sends this many commands at once cares more for throughput than for latency.
const LONG_PIPELINE: usize = 8;

/// What a stranger gets before it has shown who it is.
const STRANGER_TIME: Duration = Duration::from_secs(10);
const STRANGER_BYTES: usize = 8 << 10;
const STRANGER_REQUESTS: usize = 16;

struct Session<'a> {
    server: &'a Server,
    current: &'a Current,
    wire: Wire,
    replies: Replies,
    is_owner: bool,
    /// Whether the connection itself is of a kind that may be served.
    is_admitted: bool,
    needs_password: bool,
    stranger_requests: usize,
    /// Data commands that wait to share a commit, and the size of their requests.
    gathered: Vec<Data>,
    gathered_bytes: usize,
    multi: Multi,
    /// The rest of the range that was last proven.
    pages: Option<sealstone::ProofPages>,
    permit: Option<Permit<'a>>,
    is_ending: bool,
}

pub(crate) fn run(
    server: &Server,
    current: &Current,
    stream: Box<dyn Stream>,
    is_remote: bool,
) -> io::Result<()> {
    let mut socket = Socket::new(stream);
    let patience = STRANGER_TIME.min(server.limits.idle_time);
    socket.allow(patience, 0)?;
    socket.deadline = Some(std::time::Instant::now() + patience);
    let has_password = current.password_hash.is_some();
    let (wire, is_owner, is_admitted) = if is_remote {
        let (settings, config) = current.tls.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let mut tls = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
        tls.set_buffer_limit(Some(2 * SEND_BYTES));
        while tls.is_handshaking() {
            tls.complete_io(&mut socket)?;
        }
        let certificate = tls.peer_certificates().and_then(<[_]>::first);
        let is_owner = server.owner.as_ref().is_some_and(|owner| {
            certificate.and_then(tls::public_key).as_ref() == Some(&owner.key)
        });
        let is_admitted =
            if settings.demands_certificate() { certificate.is_some() } else { has_password };
        (Wire::Tls(Box::new(tls), socket), is_owner, is_owner || is_admitted)
    } else {
        (Wire::Plain(socket), false, true)
    };
    let mut session = Session {
        server,
        current,
        wire,
        replies: Replies::default(),
        is_owner,
        is_admitted,
        needs_password: has_password && !is_owner,
        stranger_requests: 0,
        gathered: Vec::new(),
        gathered_bytes: 0,
        multi: Multi::default(),
        pages: None,
        permit: None,
        is_ending: false,
    };
    session.welcome()?;
    session.serve()
}

impl Session<'_> {
    fn is_known(&self) -> bool {
        self.is_admitted && !self.needs_password
    }

    /// Gives a client that is known its full allowance.
    fn welcome(&mut self) -> io::Result<()> {
        let limits = self.server.limits;
        if self.is_known() {
            self.wire.socket().deadline = None;
            self.wire.socket().allow(limits.idle_time, limits.message_bytes)
        } else {
            Ok(())
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        let (mut parser, mut buffer) = (Parser::default(), vec![0; READ_BYTES]);
        let mut has_pipelined = false;
        while !self.is_ending {
            let count = self.wire.read(&mut buffer)?;
            if count == 0 || self.current.is_replaced.load(Relaxed) {
                break;
            }
            parser.push(&buffer[..count]);
            self.take_requests(&mut parser)?;
            if self.gathered.len() >= LONG_PIPELINE && !std::mem::replace(&mut has_pipelined, true)
            {
                scheduling::prefer_throughput();
            }
            self.run_gathered()?;
            self.send()?;
            let is_small = parser.is_between_requests()
                && self.multi.bytes < self.server.limits.small_message_bytes / 2;
            if is_small && self.permit.is_some() {
                parser.shrink();
                (self.replies.bytes, self.gathered, self.permit) = Default::default();
            }
        }
        Ok(())
    }

    fn take_requests(&mut self, parser: &mut Parser) -> io::Result<()> {
        while !self.is_ending {
            let finding = match parser.next(self.allowance().saturating_sub(self.multi.bytes)) {
                Parsed::Request(arguments) => {
                    self.handle(arguments)?;
                    continue;
                }
                Parsed::Incomplete => break,
                Parsed::TooLarge if self.enlarge() => continue,
                Parsed::TooLarge => self.too_large("request, with what is queued and watched,"),
                Parsed::Malformed(finding) => format!("ERR Protocol error: {finding}"),
            };
            // Where the next request begins is not known.
            self.run_gathered()?;
            self.replies.error(&finding);
            self.is_ending = true;
        }
        Ok(())
    }

    #[inline]
    fn handle(&mut self, mut arguments: Vec<Bytes>) -> io::Result<()> {
        let bytes = size_of_request(&arguments);
        if self.multi.is_open() {
            // What is queued would keep the buffers that it came in alive.
            arguments.iter_mut().for_each(|argument| *argument = Bytes::copy_from_slice(argument));
        }
        match command::parse(arguments) {
            Ok(Command::Data(data)) if self.is_known() && !self.multi.is_open() => {
                if self.gathered_bytes + bytes > self.server.limits.small_message_bytes {
                    self.run_gathered()?;
                }
                self.gathered.push(data);
                self.gathered_bytes += bytes;
                Ok(())
            }
            other => {
                self.run_gathered()?;
                self.control(other, bytes)?;
                self.send_if_long()
            }
        }
    }

    /// Commits the gathered commands as one, if any of them writes and none is at fault.
    fn run_gathered(&mut self) -> io::Result<()> {
        let mut commands = std::mem::take(&mut self.gathered);
        let is_shared = commands.len() > 1 && commands.iter().any(Data::writes);
        match is_shared.then(|| self.attempt(&commands, &[])) {
            Some(Ok(())) => {}
            Some(Err(Stop::Store(error)))
                if !matches!(
                    error.kind(),
                    ErrorKind::InvalidInput | ErrorKind::Tampered | ErrorKind::Conflict
                ) =>
            {
                for _ in &commands {
                    self.replies.failure(&error);
                    self.send_if_long()?;
                }
            }
            _ => {
                for command in commands.chunks(1) {
                    self.run_alone(command, &[], |_| ());
                    self.send_if_long()?;
                }
            }
        }
        commands.clear();
        (self.gathered, self.gathered_bytes) = (commands, 0);
        Ok(())
    }

    /// Gives what `begin` writes and the commands' replies, or else one reply that says why not.
    #[inline]
    fn run_alone(&mut self, commands: &[Data], watched: &[Watched], begin: impl Fn(&mut Replies)) {
        let start = self.replies.bytes.len();
        loop {
            begin(&mut self.replies);
            let Err(stop) = self.attempt(commands, watched) else { return };
            self.replies.bytes.truncate(start);
            return match stop {
                Stop::TooLarge if self.enlarge() => continue,
                Stop::TooLarge => self.replies.error(&self.too_large("reply")),
                Stop::Changed => self.replies.null_array(),
                Stop::Store(error) => self.replies.failure(&error),
            };
        }
    }

    #[inline]
    fn attempt(&mut self, commands: &[Data], watched: &[Watched]) -> Result<(), Stop> {
        let unit = Unit { commands, watched, max_reply_bytes: self.allowance() };
        let mut run = |db: &Db| self.server.data.run(db, &unit, &mut self.replies);
        let Some(replica) = self.server.replica.get() else {
            return run(self.current.store.as_ref().map_err(Clone::clone)?);
        };
        replica.read(|db| match run(db) {
            Err(Stop::Store(error)) => Err(error),
            other => Ok(other),
        })?
    }

    #[inline]
    fn allowance(&self) -> usize {
        let limits = &self.server.limits;
        match self.permit {
            _ if !self.is_known() => STRANGER_BYTES,
            Some(_) => limits.message_bytes,
            None => limits.small_message_bytes.min(limits.message_bytes),
        }
    }

    /// Returns whether the allowance has grown.
    #[cold]
    fn enlarge(&mut self) -> bool {
        if self.permit.is_some() || !self.is_known() {
            return false;
        }
        self.permit = self.server.permits.take(&self.server.limits);
        self.permit.is_some()
    }

    #[cold]
    fn too_large(&self, what: &str) -> String {
        match self.permit {
            None if self.is_known() => {
                "BUSY too many clients hold large requests or replies; try again".into()
            }
            _ => format!(
                "ERR the {what} is over the limit of {} bytes; nothing was written",
                self.allowance()
            ),
        }
    }

    #[inline]
    fn send_if_long(&mut self) -> io::Result<()> {
        if self.replies.bytes.len() >= SEND_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> io::Result<()> {
        self.wire.write_all(&self.replies.bytes).map(|()| self.replies.bytes.clear())
    }
}

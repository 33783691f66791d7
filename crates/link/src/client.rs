//! The enclave's end of the link, with a pool of connections to the host.

use std::io::{self, BufReader, Read};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use sealstone_platform::{Clock, Error, ErrorKind, Result};
use zeroize::Zeroizing;

use crate::frames::decode_time;
use crate::prefetch::Prefetcher;
use crate::quoter::Quoter;
use crate::ring::{End, RING_WORDS, RingStream, SharedMemory};
use crate::sync::locked;
use crate::token::Token;
#[cfg(unix)]
use crate::transport::LocalAddress;
use crate::transport::{Pipe, Stream};
use crate::wire::{self, Call, Connection, Request};

/// The limit on a quote, and on credentials.
const MAX_DOCUMENT_BYTES: usize = 64 << 10;
const MAX_IDLE_CONNECTIONS: usize = 8;
/// Large enough for several of a table's blocks to arrive in one read of a socket.
const READ_BUFFER_BYTES: usize = 32 << 10;

/// What only an SGX enclave can do for its link.
#[doc(hidden)]
pub trait EnclaveIo: Send + Sync + 'static {
    /// The socket, with as few exits as may be.
    fn pipe(&self, socket: TcpStream) -> Box<dyn Pipe>;

    /// The host's memory at `address`. `None` unless all of its `words` lie outside the enclave.
    fn shared_memory(&self, address: u64, words: usize) -> Option<Box<dyn SharedMemory>>;
}

/// The enclave's end of the link to `sealstone host`. Clones share their connections.
///
/// It is a [`Storage`](sealstone_platform::Storage) and a [`Connector`](sealstone_platform::Connector), and for
/// SGX also a [`Quoter`]. An SGX enclave's own sockets have no timeouts, so reach services through this.
#[derive(Clone)]
#[doc(alias = "vsock")]
pub struct HostLink {
    address: Arc<Address>,
    token: Token,
    io: Option<Arc<dyn EnclaveIo>>,
    /// The name of the backup whose files it reaches, in place of the store's.
    backup: Option<Arc<str>>,
    /// Goes before the name of each file. It is empty, except for the annex.
    pub(crate) prefix: &'static str,
    idle: Arc<Mutex<Vec<Connection>>>,
    pub(crate) prefetcher: Arc<Mutex<Prefetcher>>,
    /// The host's time as it last came with the clients' traffic, or zero.
    pub(crate) latest_time: Arc<AtomicU64>,
}

struct HostClock(Arc<AtomicU64>);

#[derive(Debug)]
enum Address {
    Tcp(String),
    #[cfg(unix)]
    Local(LocalAddress),
}

impl HostLink {
    /// Uses the host at the TCP address `address`. It connects when it is first needed.
    pub fn new(address: &str, token: Token) -> Self {
        Self::to(Address::Tcp(address.into()), token)
    }

    /// Uses the host that was started with `--link`. It connects when it is first needed.
    ///
    /// `address` is `vsock:PORT` in a Nitro enclave, `vsock:CID:PORT` if the host is not the parent, or
    /// `unix:PATH` to try the link without an enclave.
    ///
    /// # Errors
    /// `InvalidInput` for any other address.
    #[cfg(unix)]
    pub fn at(address: &str) -> Result<Self> {
        Ok(Self::to(Address::Local(address.parse()?), Token::public()))
    }

    fn to(address: Address, token: Token) -> Self {
        Self {
            address: address.into(),
            token,
            io: None,
            backup: None,
            prefix: "",
            idle: Arc::default(),
            prefetcher: Arc::default(),
            latest_time: Arc::default(),
        }
    }

    /// Has each new connection ask the host for a ring.
    #[must_use]
    #[doc(hidden)]
    pub fn with_io(self, io: impl EnclaveIo) -> Self {
        Self { io: Some(Arc::new(io)), ..self }
    }

    /// The link of an SGX enclave that `sealstone host` started: its address is the last argument, and its
    /// token is on standard input.
    pub fn from_host() -> Result<Self> {
        if let Some(address) = std::env::args().skip(1).last()
            && let Ok(token) = Token::read(io::stdin())
        {
            return Ok(Self::new(&address, token));
        }
        let message = "the enclave has no link to its host; start it with `sealstone host`";
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// A second storage in the same directory, for a small store of the enclave's own. It has no lock,
    /// and a store in the first one ignores its files.
    #[must_use]
    #[doc(hidden)]
    pub fn annex(&self) -> Self {
        Self { prefix: ".annex-", ..self.clone() }
    }

    /// The storage of the backup `name`, in the directory that the host keeps for those.
    #[doc(hidden)]
    pub fn backup(&self, name: &str) -> Result<Self> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidInput, message);
        wire::check_backup_name(name).map_err(|rule| invalid(rule.into()))?;
        let backup = Some(name.into());
        let link =
            Self { backup, idle: Arc::default(), prefetcher: Arc::default(), ..self.clone() };
        // A host that has no place for it says so now.
        link.with_connection(|_| Ok(())).map_err(|cause| invalid(cause.to_string()))?;
        Ok(link)
    }

    /// The host's clock. While the enclave serves clients, a reading costs no exit, and is as old as their last
    /// batch of requests.
    #[doc(hidden)]
    pub fn clock(&self) -> impl Clock + use<> {
        HostClock(self.latest_time.clone())
    }

    /// Gives the host a report for the operator, in place of the last. **It must hold no secret.**
    #[doc(hidden)]
    pub fn report(&self, report: &[u8]) -> Result<()> {
        self.ask(Call::Report, report).map(drop)
    }

    /// Tells the host the port on which the enclave listens, and returns when the host has gone.
    pub fn announce(&self, port: u16) -> io::Result<()> {
        let mut connection = self.take_connection()?;
        let request = Request { number: port.into(), ..Request::new(Call::Announce, "") };
        request.call(&mut connection, 0)?;
        // The host sends nothing more, so this returns when the connection ends.
        connection.read(&mut [0]).map(drop)
    }

    /// The credentials that the host shares with `--share-aws-credentials`, as JSON. **The host can use them
    /// too**, and can choose any.
    ///
    /// # Errors
    /// `Unavailable` if the host has none, or cannot be reached.
    pub fn aws_credentials(&self) -> Result<Zeroizing<Vec<u8>>> {
        self.ask(Call::Credentials, &[]).map(Zeroizing::new)
    }

    /// An idle connection or a new one, for the caller alone.
    pub(crate) fn take_connection(&self) -> io::Result<Connection> {
        let idle = locked(&self.idle).pop();
        if let Some(connection) = idle {
            return Ok(connection);
        }
        let mut connection = match (self.new_stream(None)?, &self.io) {
            (Stream::Tcp(socket), Some(io)) => ask_for_ring(io.pipe(socket), &**io)?,
            (stream, _) => BufReader::with_capacity(READ_BUFFER_BYTES, Box::new(stream) as _),
        };
        if let Some(name) = &self.backup {
            Request::new(Call::UseBackup, name).call(&mut connection, 0)?;
        }
        Ok(connection)
    }

    pub(crate) fn backup_name(&self) -> Option<&str> {
        self.backup.as_deref()
    }

    pub(crate) fn is_over_tcp(&self) -> bool {
        matches!(*self.address, Address::Tcp(_))
    }

    /// A new connection that the host has admitted. Each of its reads and writes may take `timeout`.
    pub(crate) fn new_stream(&self, timeout: Option<Duration>) -> io::Result<Stream> {
        let mut stream = self.address.connect()?;
        if timeout.is_some() {
            stream.set_timeouts(timeout)?;
        }
        let hello = Request {
            data: self.token.as_bytes(),
            number: wire::VERSION,
            ..Request::new(Call::Hello, "")
        };
        hello.call_unbuffered(&mut stream, 0)?;
        Ok(stream)
    }

    /// Returns a connection to the pool. It must be between two requests.
    pub(crate) fn release(&self, connection: Connection) {
        let mut idle = locked(&self.idle);
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
    }

    /// Nothing is sent twice, and a connection that failed is not used again.
    pub(crate) fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut connection = self.take_connection()?;
        let result = work(&mut connection)?;
        self.release(connection);
        Ok(result)
    }

    pub(crate) fn call(&self, request: Request, max_reply_bytes: usize) -> io::Result<Vec<u8>> {
        self.with_connection(|connection| request.call(connection, max_reply_bytes))
    }

    fn ask(&self, call: Call, data: &[u8]) -> Result<Vec<u8>> {
        let reply = self.call(Request { data, ..Request::new(call, "") }, MAX_DOCUMENT_BYTES);
        reply.map_err(|cause| Error::new(ErrorKind::Unavailable, format!("the host says: {cause}")))
    }
}

/// A host in another process has no ring to give, and the connection then stays on its socket.
fn ask_for_ring(mut socket: Box<dyn Pipe>, io: &dyn EnclaveIo) -> io::Result<Connection> {
    let reply = Request::new(Call::Ring, "").call_unbuffered(&mut socket, size_of::<u64>())?;
    if reply.is_empty() {
        return Ok(BufReader::with_capacity(READ_BUFFER_BYTES, socket));
    }
    let address = reply.try_into().ok().map(u64::from_le_bytes);
    let memory = address.and_then(|address| io.shared_memory(address, RING_WORDS));
    let memory =
        memory.ok_or_else(|| io::Error::other("the host's ring is not in its own memory"))?;
    // A ring is its own buffer.
    Ok(BufReader::with_capacity(0, Box::new(RingStream::new(End::Enclave, memory, socket))))
}

impl Clock for HostClock {
    fn now(&self) -> Result<SystemTime> {
        Ok(match self.0.load(Relaxed) {
            0 => SystemTime::now(),
            nanos => decode_time(nanos),
        })
    }
}

impl Address {
    fn connect(&self) -> io::Result<Stream> {
        match self {
            Self::Tcp(address) => {
                let stream = TcpStream::connect(address)?;
                stream.set_nodelay(true)?;
                Ok(Stream::Tcp(stream))
            }
            // The cause's own kind is dropped: the engine would take `NotFound` for a missing file.
            #[cfg(unix)]
            Self::Local(address) => address.connect().map_err(|cause| {
                let message = format!(
                    "the host at {address} cannot be reached ({cause}); start `sealstone host` \
                     with that --link"
                );
                io::Error::other(Error::new(ErrorKind::Unavailable, message))
            }),
        }
    }
}

impl Quoter for HostLink {
    fn target(&self) -> Result<Vec<u8>> {
        self.ask(Call::Target, &[])
    }

    fn quote(&self, report: &[u8]) -> Result<Vec<u8>> {
        self.ask(Call::Quote, report)
    }
}

impl std::fmt::Debug for HostLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HostLink").field("address", &self.address).finish_non_exhaustive()
    }
}

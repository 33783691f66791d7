//! Admits an enclave's connections, gives each a thread, and passes its requests on.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use sealstone_platform::Storage;

use super::acceptors::Acceptors;
use super::directory::Directory;
use super::files::FileSession;
use super::framing::{read_request, reply};
use super::multiplexer::Multiplexer;
use super::services::Services;
use super::{outbound, rings};
use crate::quoter::Quoter;
use crate::sync::locked;
use crate::token::Token;
use crate::transport::{Listener, Stream};
use crate::wire::{Call, Connection, MAX_DATA_BYTES, Request, VERSION, check_backup_name};

/// An enclave needs about one for each of its threads.
const MAX_CONNECTIONS: usize = 1024;
const HELLO_TIMEOUT: Duration = Duration::from_secs(2);
const TOKEN_BYTES: usize = 32;

/// The host's end of the link. It serves until the process ends.
#[derive(Clone)]
pub struct Host {
    shared: Arc<Shared>,
    /// `None` unless the link is over TCP.
    address: Option<SocketAddr>,
}

/// How clients reach an SGX enclave.
pub enum ClientRoute {
    /// It listens on this port of the loopback address.
    Port(u16),
    /// It takes their traffic over the link.
    Link(Multiplexer),
}

struct Shared {
    services: Services,
    token: Token,
    /// Those that a connection is using.
    backups: Mutex<HashMap<String, Weak<Directory>>>,
    report: Mutex<Option<(Instant, Vec<u8>)>>,
    client_commands: Mutex<Option<Connection>>,
    client_events: Mutex<Option<Connection>>,
    acceptors: Acceptors,
    enclave_port: OnceLock<u16>,
    connections: AtomicUsize,
}

impl Host {
    /// For SGX: listens on a free port of the loopback address, with a new token.
    pub fn start(storage: impl Storage, quoter: impl Quoter) -> io::Result<Self> {
        Self::start_with(Services::new(storage).quoter(quoter).allow_all())
    }

    /// Like [`Host::start`], with any services.
    pub fn start_with(services: Services) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = Some(listener.local_addr()?);
        let token = Token::generate().map_err(io::Error::other)?;
        let shared = Shared::spawn(services, token, move || {
            let (stream, _) = listener.accept()?;
            stream.set_nodelay(true)?;
            Ok(Stream::Tcp(stream))
        })?;
        Ok(Self { shared, address })
    }

    /// For Nitro: serves whoever `listener` admits.
    pub fn listen(listener: Listener, services: Services) -> io::Result<Self> {
        let shared = Shared::spawn(services, Token::public(), move || listener.accept())?;
        Ok(Self { shared, address: None })
    }

    /// Where a host from [`Host::start`] listens. It panics for any other.
    pub fn address(&self) -> SocketAddr {
        self.address.expect("the link is over TCP")
    }

    /// What the enclave needs in order to connect.
    pub fn token(&self) -> Token {
        self.shared.token
    }

    /// Waits for an SGX enclave to say on which loopback port it listens.
    pub fn enclave_port(&self) -> u16 {
        *self.shared.enclave_port.wait()
    }

    /// Waits for an SGX enclave to be ready for clients. Call it once.
    pub fn client_route(&self) -> ClientRoute {
        let port = self.enclave_port();
        let commands = locked(&self.shared.client_commands).take();
        match commands.zip(locked(&self.shared.client_events).take()) {
            Some((commands, events)) => ClientRoute::Link(Multiplexer { commands, events }),
            None => ClientRoute::Port(port),
        }
    }

    /// The enclave's latest report for the operator, unless that is older than `max_age`.
    pub fn report(&self, max_age: Duration) -> Option<Vec<u8>> {
        let (received, report) = locked(&self.shared.report).clone()?;
        (received.elapsed() <= max_age).then_some(report)
    }

    /// A connection to the enclave for one client. It waits up to `timeout` for the enclave to accept.
    pub fn connect_client(&self, timeout: Duration) -> io::Result<Stream> {
        self.shared.acceptors.take(timeout)
    }
}

impl Shared {
    fn spawn(
        services: Services,
        token: Token,
        accept: impl Fn() -> io::Result<Stream> + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let shared = Arc::new(Self {
            services,
            token,
            backups: Mutex::default(),
            report: Mutex::default(),
            client_commands: Mutex::default(),
            client_events: Mutex::default(),
            acceptors: Acceptors::default(),
            enclave_port: OnceLock::new(),
            connections: AtomicUsize::new(0),
        });
        let serving = shared.clone();
        thread::Builder::new().name("sealstone-link".into()).spawn(move || {
            loop {
                match accept() {
                    Ok(stream) => serving.spawn_connection(stream),
                    // The process may be out of file descriptors.
                    Err(_) => thread::sleep(Duration::from_millis(10)),
                }
            }
        })?;
        Ok(shared)
    }

    fn spawn_connection(self: &Arc<Self>, stream: Stream) {
        if self.connections.load(Ordering::Relaxed) >= MAX_CONNECTIONS {
            return;
        }
        self.connections.fetch_add(1, Ordering::Relaxed);
        let shared = self.clone();
        let spawned = thread::Builder::new().name("sealstone-link".into()).spawn(move || {
            let _ = shared.serve(stream);
            shared.connections.fetch_sub(1, Ordering::Relaxed);
        });
        if spawned.is_err() {
            self.connections.fetch_sub(1, Ordering::Relaxed);
        }
    }

    fn serve(&self, stream: Stream) -> io::Result<()> {
        let stream = Arc::new(stream);
        let mut connection = rings::over_socket(&stream);
        let mut buffer = Vec::new();

        stream.set_timeouts(Some(HELLO_TIMEOUT))?;
        let hello = read_request(&mut connection, &mut buffer, TOKEN_BYTES)?.request;
        if let Err(cause) = self.check_hello(hello) {
            return reply(&*stream, Err(cause));
        }
        reply(&*stream, Ok(&[]))?;
        stream.set_timeouts(None)?;

        let mut files = FileSession::new(self.services.store.clone());
        let mut file_bytes = Vec::new();
        let allowed = self.services.destinations.as_deref();
        loop {
            let received = read_request(&mut connection, &mut buffer, MAX_DATA_BYTES)?;
            let request = received.request;
            match request.call {
                Call::Read => {
                    file_bytes.resize(file_bytes.len().max(received.length), 0);
                    let bytes = &mut file_bytes[..received.length];
                    reply(connection.get_mut(), files.read(request, bytes).map(|()| &*bytes))?;
                }
                Call::AppendTable => files.append_to_table(request.data),
                Call::Ring if self.services.has_rings => {
                    let (ring, address) = rings::over_ring(&stream);
                    reply(connection.get_mut(), Ok(&address.to_le_bytes()))?;
                    connection = ring;
                }
                Call::Connect => return outbound::relay(&stream, request, allowed),
                Call::OpenSocket => {
                    return outbound::serve_socket(&mut connection, request, allowed);
                }
                Call::ClientCommands => return hand_over(connection, &self.client_commands),
                Call::ClientEvents => return hand_over(connection, &self.client_events),
                Call::Accept => break,
                _ => match self.answer(request, &mut files) {
                    Ok(data) => reply(connection.get_mut(), Ok(&data))?,
                    Err(cause) => reply(connection.get_mut(), Err(cause))?,
                },
            }
        }
        drop(connection);
        self.acceptors.add(Arc::into_inner(stream).expect("only the connection shared it"));
        Ok(())
    }

    fn check_hello(&self, hello: Request) -> io::Result<()> {
        if hello.call != Call::Hello || Token::read(hello.data).ok() != Some(self.token) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the link's token is wrong"));
        }
        if hello.number > VERSION {
            return Err(io::Error::other("the enclave is newer than its host; upgrade the host"));
        }
        Ok(())
    }

    /// Carries a request out, and returns the data of its reply.
    fn answer(&self, request: Request, files: &mut FileSession) -> io::Result<Vec<u8>> {
        let Request { call, name, number, data } = request;
        match call {
            Call::Ring => Ok(Vec::new()),
            Call::UseBackup => {
                *files = FileSession::new(self.backup(name)?);
                Ok(Vec::new())
            }
            Call::Report => {
                *locked(&self.report) = Some((Instant::now(), data.into()));
                Ok(Vec::new())
            }
            Call::Target => self.quoter()?.target().map_err(io::Error::other),
            Call::Quote => self.quoter()?.quote(data).map_err(io::Error::other),
            Call::Credentials => {
                let missing = "it shares no credentials; start it with --share-aws-credentials";
                let current =
                    self.services.credentials.as_ref().ok_or(io::Error::other(missing))?;
                Ok(current().map_err(io::Error::other)?.to_vec())
            }
            Call::Announce => {
                let _ = self.enclave_port.set(number as u16);
                Ok(Vec::new())
            }
            _ => files.answer(request),
        }
    }

    fn backup(&self, name: &str) -> io::Result<Arc<Directory>> {
        let missing = "the host takes no backups; start it with --backup-dir";
        let open = self.services.open_backup.as_ref().ok_or(io::Error::other(missing))?;
        check_backup_name(name).map_err(|rule| io::Error::new(ErrorKind::InvalidInput, rule))?;

        let mut backups = locked(&self.backups);
        if let Some(directory) = backups.get(name).and_then(Weak::upgrade) {
            return Ok(directory);
        }
        let directory = Arc::new(Directory::new(open(name)?));
        backups.retain(|_, other| other.strong_count() > 0);
        backups.insert(name.into(), Arc::downgrade(&directory));
        Ok(directory)
    }

    fn quoter(&self) -> io::Result<&dyn Quoter> {
        self.services.quoter.as_deref().ok_or(io::Error::other("it gives no quotes over --link"))
    }
}

/// The enclave may announce itself as soon as it has the reply, so the place is locked until it is filled.
fn hand_over(mut connection: Connection, place: &Mutex<Option<Connection>>) -> io::Result<()> {
    let mut place = locked(place);
    reply(connection.get_mut(), Ok(&[]))?;
    *place = Some(connection);
    Ok(())
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").field("address", &self.address).finish_non_exhaustive()
    }
}

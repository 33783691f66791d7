//! The link between a store and its compaction worker, over mutual TLS.
//!
//! A message is a kind, a `u32` length and that many bytes. The store sends one job on each connection. The
//! worker sends signs of life as it gets on, and then its answer or the text of an error.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};
use sealstone_platform::{Compactor, Error, ErrorKind, Result};

use crate::http::stream::Socket;
use crate::http::{ConnectionOptions, invalid};
use crate::{locked, tls};

const JOB: u8 = 1;
const PROGRESS: u8 = 2;
const ANSWER: u8 = 3;
const REFUSAL: u8 = 4;

const MAX_MESSAGE_BYTES: usize = 64 << 20;
const MAX_CONNECTIONS: usize = 64;
const POLL_TIME: Duration = Duration::from_millis(100);
const STORE_TIME: Duration = Duration::from_secs(10);

/// A [`Compactor`] that reaches `sealstone compactor`.
#[derive(Clone, Debug)]
pub struct RemoteCompactor {
    address: String,
    name: ServerName<'static>,
    tls: Arc<ClientConfig>,
    timeout: Duration,
}

/// The worker's end. It takes jobs only from stores whose certificates it trusts.
#[derive(Debug)]
pub struct CompactorServer(Arc<ServerConfig>);

/// What a worker does with a job. It calls the second argument as it gets on, and stops if that fails.
type Work<'a> = dyn Fn(&[u8], &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>> + Sync + 'a;

impl RemoteCompactor {
    /// Uses the worker at `HOST:PORT`. `connection` needs an identity. A worker that gives no sign of life
    /// for its timeout has stalled.
    pub fn new(address: &str, connection: &ConnectionOptions) -> Result<Self> {
        let host = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let name =
            host.and_then(|(host, _)| host.trim_matches(['[', ']']).to_owned().try_into().ok());
        let name = name.ok_or_else(|| {
            invalid("the compactor's address is malformed; write it as HOST:PORT")
        })?;
        Ok(Self {
            address: address.into(),
            name,
            tls: connection.tls_config()?,
            timeout: connection.timeout,
        })
    }

    fn exchange(&self, job: &[u8], checkpoint: &dyn Fn() -> Result<()>) -> io::Result<Vec<u8>> {
        let connect = |address| TcpStream::connect_timeout(&address, self.timeout).ok();
        let socket = self
            .address
            .to_socket_addrs()?
            .find_map(connect)
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        let socket = with_deadline(socket, self.timeout)?;
        let mut stream = StreamOwned::new(
            ClientConnection::new(self.tls.clone(), self.name.clone()).map_err(io::Error::other)?,
            socket,
        );
        send(&mut stream, JOB, job)?;
        let mut stream = Polling(stream);
        loop {
            match receive(&mut stream, self.timeout, &|| checkpoint().map_err(io::Error::other))? {
                (PROGRESS, _) => {}
                (ANSWER, answer) => return Ok(answer),
                (_, text) => {
                    let text = String::from_utf8_lossy(&text[..text.len().min(1000)])
                        .replace(char::is_control, " ");
                    return Err(io::Error::other(format!("it says: {text}")));
                }
            }
        }
    }
}

impl Compactor for RemoteCompactor {
    fn run(&self, job: &[u8], checkpoint: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>> {
        self.exchange(job, checkpoint).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format!("the compactor at {} did not do its job: {cause}", self.address),
            )
        })
    }
}

impl CompactorServer {
    /// Its certificate chain and key, and the authority of the stores' certificates, all in PEM.
    pub fn new(chain: &[u8], key: &[u8], store_authority: &[u8]) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            invalid(format!("a certificate or its key is unusable ({cause}); replace them"))
        };
        let roots = tls::authorities("the stores' CA certificate", store_authority)?.into();
        let stores = WebPkiClientVerifier::builder_with_provider(roots, tls::provider()).build();
        let config = ServerConfig::builder_with_provider(tls::provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("the provider has suites for it")
            .with_client_cert_verifier(stores.map_err(|cause| unusable(&cause))?)
            .with_single_cert(
                tls::certificates("the worker's certificate", chain)?,
                tls::private_key("the worker's key", key)?,
            );
        Ok(Self(config.map_err(|cause| unusable(&cause))?.into()))
    }

    /// Gives each job a thread, and never returns. `work` is
    /// `|job, progress| worker.run(job, progress)`, for a `CompactionWorker`.
    pub fn serve(&self, listener: &TcpListener, work: &Work) {
        let seats = Arc::new(());
        std::thread::scope(|scope| {
            loop {
                match listener.accept() {
                    Ok((socket, _)) if Arc::strong_count(&seats) <= MAX_CONNECTIONS => {
                        let seat = seats.clone();
                        let _ = std::thread::Builder::new()
                            .spawn_scoped(scope, move || (self.answer(socket, work), seat).0);
                    }
                    // Out of descriptors or seats. Some will be freed.
                    _ => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        })
    }

    fn answer(&self, socket: TcpStream, work: &Work) -> io::Result<()> {
        let socket = with_deadline(socket, STORE_TIME)?;
        let mut stream = StreamOwned::new(
            ServerConnection::new(self.0.clone()).map_err(io::Error::other)?,
            socket,
        );
        let (JOB, job) = receive(&mut stream, STORE_TIME, &|| Ok(()))? else { return Ok(()) };
        let stream = Mutex::new(stream);
        let tell = |kind, bytes: &[u8]| {
            let mut stream = locked(&stream);
            stream.sock.deadline = Instant::now() + STORE_TIME;
            send(&mut *stream, kind, bytes)
        };
        match work(&job, &|| {
            tell(PROGRESS, &[]).map_err(|cause| Error::io("reach the store", &cause))
        }) {
            Ok(answer) => tell(ANSWER, &answer),
            Err(error) => tell(REFUSAL, error.to_string().as_bytes()),
        }
    }
}

/// Its reads time out soon, and can be tried again.
struct Polling(StreamOwned<ClientConnection, Socket>);

impl Read for Polling {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.sock.deadline = Instant::now() + POLL_TIME;
        self.0.read(buffer)
    }
}

fn with_deadline(tcp: TcpStream, time: Duration) -> io::Result<Socket> {
    tcp.set_nodelay(true).map(|()| Socket { tcp, deadline: Instant::now() + time })
}

fn send(stream: &mut impl Write, kind: u8, bytes: &[u8]) -> io::Result<()> {
    stream
        .write_all(&[&[kind][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat())
        .and_then(|()| stream.flush())
}

fn receive(
    stream: &mut impl Read,
    patience: Duration,
    checkpoint: &dyn Fn() -> io::Result<()>,
) -> io::Result<(u8, Vec<u8>)> {
    let began = Instant::now();
    let mut fill = |mut rest: &mut [u8]| {
        while !rest.is_empty() {
            checkpoint()?;
            match stream.read(rest) {
                _ if began.elapsed() > patience => return Err(io::ErrorKind::TimedOut.into()),
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => rest = &mut rest[count..],
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::WouldBlock
                            | io::ErrorKind::TimedOut
                            | io::ErrorKind::Interrupted
                    ) => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    };
    let mut head = [0; 5];
    fill(&mut head)?;
    let [kind, length @ ..] = head;
    let length =
        Some(u32::from_le_bytes(length) as usize).filter(|bytes| *bytes <= MAX_MESSAGE_BYTES);
    let mut bytes = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
    fill(&mut bytes).map(|()| (kind, bytes))
}

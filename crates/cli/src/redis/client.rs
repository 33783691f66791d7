//! A connection to a server, which has logged in and sends commands singly or in pipelines.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, ClientConnection, StreamOwned};
use zeroize::Zeroizing;

use super::options::ConnectOptions;
use super::reply::{Reply, ReplyReader};
use super::url::{Address, Endpoint, ServerUrl};
use crate::failure::{Code, Failure};

/// The memory that one reply may take. Redis's longest string is half of it.
const MAX_REPLY_BYTES: u64 = 1 << 30;

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Client {
    stream: BufReader<Box<dyn Stream>>,
    /// What messages call the server.
    name: String,
}

/// Commands that are sent together. The server must buffer their replies until the last is sent.
#[derive(Default)]
pub struct Request(Zeroizing<Vec<u8>>);

impl Request {
    pub fn of(arguments: &[&[u8]]) -> Self {
        let mut request = Self::default();
        request.push(arguments);
        request
    }

    pub fn push(&mut self, arguments: &[&[u8]]) {
        self.0.extend(format!("*{}\r\n", arguments.len()).as_bytes());
        for argument in arguments {
            self.0.extend(format!("${}\r\n", argument.len()).as_bytes());
            self.0.extend(*argument);
            self.0.extend(b"\r\n");
        }
    }
}

impl Client {
    /// Connects and logs in. It leaves the choice of the database to the caller.
    pub fn connect(url: &ServerUrl, options: &ConnectOptions) -> Result<Self, Failure> {
        options.check_against(url)?;
        let password = options.password(url)?;
        let timeout = options.timeout();
        let stream = match &url.endpoint {
            Endpoint::Tcp(address) => open_tcp(address, timeout).map(boxed),
            Endpoint::Tls(address) => open_tls(address, timeout, options.tls_config()?).map(boxed),
            Endpoint::Unix(path) => open_unix(path, timeout).map(boxed),
        };

        let name = format!("the server at {url}");
        let stream = stream.map_err(|cause| unreachable(&name, &cause))?;
        let mut client = Self { stream: BufReader::with_capacity(64 << 10, stream), name };
        if let Some(password) = password {
            client.log_in(url.user.as_deref(), &password)?;
        }
        Ok(client)
    }

    /// Sends one command, and returns its reply.
    pub fn call(&mut self, arguments: &[&[u8]]) -> Result<Reply, Failure> {
        self.send(&Request::of(arguments))?;
        self.receive()
    }

    /// The caller must then [receive](Self::receive) one reply for each command.
    pub fn send(&mut self, request: &Request) -> Result<(), Failure> {
        let stream = self.stream.get_mut();
        let sent = stream.write_all(&request.0).and_then(|()| stream.flush());
        sent.map_err(|cause| unreachable(&self.name, &cause))
    }

    /// An error reply is a [`Reply::Error`]. After a failure, the connection is of no further use.
    pub fn receive(&mut self) -> Result<Reply, Failure> {
        let mut reader = ReplyReader { input: &mut self.stream, bytes_left: MAX_REPLY_BYTES };
        reader.read().map_err(|cause| unreachable(&self.name, &cause))
    }

    /// The failure for an error reply that the caller has no better words for.
    pub fn refusal(&self, text: &str) -> Failure {
        let name = &self.name;
        match text.split(' ').next() {
            Some("NOAUTH") => Failure::bad_input(format!(
                "{name} needs a password or a certificate; pass --server-password-file or --client-cert"
            )),
            Some("NOPERM") => Failure::bad_input(format!("{name} says: {text}")),
            _ => Failure::new(Code::Other, format!("{name} says: {text}")),
        }
    }

    fn log_in(&mut self, user: Option<&[u8]>, password: &[u8]) -> Result<(), Failure> {
        let reply = match user {
            Some(user) => self.call(&[b"AUTH", user, password])?,
            None => self.call(&[b"AUTH", password])?,
        };
        let Reply::Error(text) = reply else { return Ok(()) };

        // The server's own text is not shown, since that for an unknown command quotes the arguments.
        if text.starts_with("ERR max number of clients") {
            return Err(self.refusal("ERR max number of clients reached"));
        }
        let advice = if text.starts_with("WRONGPASS") {
            "check the user and the password"
        } else {
            "check that it needs one"
        };
        Err(Failure::bad_input(format!("{} refused the password; {advice}", self.name)))
    }
}

fn boxed(stream: impl Stream + 'static) -> Box<dyn Stream> {
    Box::new(stream)
}

fn open_unix(path: &Path, timeout: Duration) -> io::Result<UnixStream> {
    let socket = UnixStream::connect(path)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

fn open_tcp(address: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for candidate in (&*address.host, address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

fn open_tls(
    address: &Address,
    timeout: Duration,
    config: ClientConfig,
) -> io::Result<impl Stream + use<>> {
    let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
    let mut tls = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
    let mut socket = open_tcp(address, timeout)?;
    tls.complete_io(&mut socket)?;
    Ok(StreamOwned::new(tls, socket))
}

fn unreachable(name: &str, cause: &io::Error) -> Failure {
    use io::ErrorKind::*;
    let cause = match cause.kind() {
        WouldBlock | TimedOut => "it did not answer in time; see --server-timeout".into(),
        UnexpectedEof | ConnectionReset | BrokenPipe => {
            "it closed the connection; check that it runs, and whether it needs rediss:// or \
             --client-cert"
                .into()
        }
        _ if has_unknown_issuer(cause) => {
            format!("{cause}; pass the authority of its certificate with --server-ca")
        }
        _ => cause.to_string(),
    };
    Failure::new(Code::Other, format!("cannot talk to {name}: {cause}"))
}

fn has_unknown_issuer(cause: &io::Error) -> bool {
    let tls_error = cause.get_ref().and_then(|inner| inner.downcast_ref());
    tls_error == Some(&rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
}

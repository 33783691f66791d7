//! A TLS connection that sends commands and reads replies. It does not authenticate the server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, PeerIncompatible, SignatureScheme,
    StreamOwned,
};
use sealstone::{Error, ErrorKind, Result};
use sealstone_cloud::tls::{certificates, private_key, provider};
use zeroize::Zeroizing;

use crate::network::tls::unusable;
use crate::resp::Replies;

const TIMEOUT: Duration = Duration::from_secs(60);
/// The limit on a line or a bulk string of a reply.
const MAX_PART_BYTES: u64 = 64 << 10;

type TlsStream = StreamOwned<ClientConnection, TcpStream>;

pub(super) struct Link {
    address: String,
    stream: BufReader<TlsStream>,
}

enum Reply {
    /// None for a status, one for a bulk string, or those of an array.
    Strings(Vec<Vec<u8>>),
    Error(String),
}

impl Link {
    /// `identity` is a certificate and its key, in PEM.
    pub fn connect(address: &str, identity: Option<[&[u8]; 2]>) -> Result<Self> {
        let config = client_config(identity)?;
        let stream = open_stream(address, config).map_err(|cause| io_error(address, &cause))?;
        Ok(Self { address: address.into(), stream: BufReader::new(stream) })
    }

    /// In DER. The handshake happens with the first call, so there is none before that.
    pub fn server_certificate(&self) -> Option<&[u8]> {
        let chain = self.stream.get_ref().conn.peer_certificates()?;
        Some(chain.first()?)
    }

    pub fn disable_read_timeout(&self) -> Result<()> {
        let socket = &self.stream.get_ref().sock;
        socket.set_read_timeout(None).map_err(|cause| io_error(&self.address, &cause))
    }

    /// Sends a command, and returns the strings of its reply.
    pub fn call(&mut self, arguments: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let reply = self.exchange(arguments).map_err(|cause| io_error(&self.address, &cause))?;
        match reply {
            Reply::Strings(strings) => Ok(strings),
            Reply::Error(text) => Err(server_error(&text)),
        }
    }

    fn exchange(&mut self, arguments: &[&[u8]]) -> io::Result<Reply> {
        // A request is encoded like a reply that is an array of bulk strings.
        let mut request = Replies::default();
        request.array(arguments.len());
        for argument in arguments {
            request.text(argument);
        }

        self.stream.get_mut().write_all(&Zeroizing::new(request.bytes))?;
        self.read_reply()
    }

    fn read_reply(&mut self) -> io::Result<Reply> {
        let line = self.read_line()?;
        let count = match line.split_at_checked(1) {
            Some(("+", _)) => 0,
            Some(("-", text)) => return Ok(Reply::Error(text.into())),
            // The replies that this client asks for have no other lengths.
            Some(("*", "3")) => 3,
            Some(("*", "4")) => 4,
            _ => return Ok(Reply::Strings(vec![self.read_bulk(&line)?])),
        };

        let mut strings = Vec::new();
        for _ in 0..count {
            let header = self.read_line()?;
            strings.push(self.read_bulk(&header)?);
        }
        Ok(Reply::Strings(strings))
    }

    fn read_bulk(&mut self, header: &str) -> io::Result<Vec<u8>> {
        let length = header
            .strip_prefix('$')
            .and_then(|digits| digits.parse::<u64>().ok())
            .filter(|length| *length <= MAX_PART_BYTES)
            .ok_or_else(|| io::Error::other("its reply is malformed"))?;

        let mut bytes = vec![0; length as usize];
        self.stream.read_exact(&mut bytes)?;
        self.read_line()?;
        Ok(bytes)
    }

    /// Control characters become spaces, since the line may end up on a terminal.
    fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        (&mut self.stream).take(MAX_PART_BYTES).read_line(&mut line)?;
        Ok(line.trim_end().replace(char::is_control, " "))
    }
}

fn client_config(identity: Option<[&[u8]; 2]>) -> Result<ClientConfig> {
    let verifier = Arc::new(AnyCertificate(provider().signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .expect("the provider has suites for TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(verifier);

    let Some([chain, key]) = identity else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates("the certificate", chain)?;
    let key = private_key("the key", key)?;
    builder.with_client_auth_cert(chain, key).map_err(unusable)
}

fn open_stream(address: &str, config: ClientConfig) -> io::Result<TlsStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;

    let server_name = socket.peer_addr()?.ip().into();
    let tls = ClientConnection::new(Arc::new(config), server_name).map_err(io::Error::other)?;
    Ok(StreamOwned::new(tls, socket))
}

/// Turns an error reply back into the error that [`failure_text`](crate::resp::failure_text) made it from.
fn server_error(text: &str) -> Error {
    use ErrorKind::*;
    let kind = match text.split(' ').next().unwrap_or_default() {
        "ERR" | "NOAUTH" | "NOPERM" => InvalidInput,
        code => [WrongKey, Tampered, Rollback, Fenced, NotAStore, Untrusted]
            .into_iter()
            .find(|kind| format!("{kind:?}").eq_ignore_ascii_case(code))
            .unwrap_or(Unavailable),
    };
    Error::new(kind, format!("the server says: {text}"))
}

fn io_error(address: &str, cause: &io::Error) -> Error {
    let message = format!(
        "cannot talk to {address:?}: {cause}; check the address, and that the server knows your certificate"
    );
    Error::new(ErrorKind::Unavailable, message)
}

/// Checks only that the server holds its certificate's key. The evidence then vouches for the certificate.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

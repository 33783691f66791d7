//! A client's TLS connection.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, ClientConnection, StreamOwned};
use sealstone_cloud::tls::{authorities, certificates, private_key, provider};

/// Its handshake happens at its first use.
pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

/// Connects to a server whose certificate `authority` vouches for. `identity` is a certificate and its key. All are PEM.
pub fn connect_tls(address: &str, authority: &[u8], [certificate, key]: [&[u8]; 2]) -> TlsStream {
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(authorities("the authority", authority).unwrap())
        .with_client_auth_cert(
            certificates("the certificate", certificate).unwrap(),
            private_key("the key", key).unwrap(),
        )
        .unwrap();

    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).unwrap();
    // This only keeps a failure from hanging.
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let name = socket.peer_addr().unwrap().ip().into();
    StreamOwned::new(ClientConnection::new(Arc::new(config), name).unwrap(), socket)
}

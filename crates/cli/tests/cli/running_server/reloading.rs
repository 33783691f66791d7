//! New certificates and users, while the server runs and its clients stay.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustix::process::Signal;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use sealstone_cloud::tls::{authorities, provider};
use sealstone_testkit::eventually;
use sealstone_testkit::services::Pki;

use super::harness::{BASE, USERS, await_log};
use crate::scratch::{Scratch, TLS};

const DEFAULT_USER: &str = "client-password-file = 'password'\n";

type TlsStream = StreamOwned<ClientConnection, TcpStream>;

fn connect(address: &str, authority: &[u8]) -> io::Result<TlsStream> {
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(authorities("the authority", authority).unwrap())
        .with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(tls, TcpStream::connect(address)?);
    log_in(&mut stream)?;
    Ok(stream)
}

fn log_in(stream: &mut TlsStream) -> io::Result<()> {
    stream.write_all(b"AUTH sesame\r\n")?;
    let mut reply = [0; 5];
    stream.read_exact(&mut reply)?;
    assert_eq!(&reply, b"+OK\r\n");
    Ok(())
}

#[test]
fn changed_certificates_are_taken_once_they_are_whole() {
    let scratch = Scratch::with_pki();
    scratch.write("password", "sesame");
    let (server, address) =
        scratch.serve(&format!("serve data {TLS} --client-password-file password"));
    let old_authority = fs::read(scratch.path("ca.pem")).unwrap();
    let mut early_client = connect(&address, &old_authority).unwrap();

    let new = Pki::generate();
    let chain = new.read("server.pem");
    // First half a certificate, and then one that does not fit the key.
    for (contents, fault) in [(&chain[..200], "PEM"), (&chain[..], "unusable")] {
        scratch.write("server.pem", contents);
        eventually(|| await_log(&server, "kept the old certificates").contains(fault));
        connect(&address, &old_authority).unwrap();
    }

    scratch.write("server.key", new.read("server.key"));
    await_log(&server, "reloaded the certificates");
    connect(&address, &new.read("ca.pem")).unwrap();
    assert!(connect(&address, &old_authority).is_err());
    log_in(&mut early_client).unwrap();
}

#[test]
fn a_hangup_reloads_the_users_and_closes_only_those_that_changed() {
    let scratch = Scratch::new();
    scratch.write("password", "old");
    let server = scratch.serve_users(DEFAULT_USER);
    let mut app = scratch.log_in("app");
    let mut guest = scratch.log_in("guest");

    scratch.write("guest.password", "changed");
    scratch.write("password", "new");
    let newcomer = "[users.new]\nrole = 'reader'\npassword-file = 'app.password'";
    scratch.write("config.toml", format!("{BASE}{DEFAULT_USER}{USERS}{newcomer}"));
    scratch.signal(Signal::HUP);
    await_log(&server, "reloaded the users");

    app.expect("PING => +PONG");
    assert_eq!(guest.reply(), "closed");
    scratch.client().expect(
        "AUTH guest guest-secret => -WRONGPASS\nAUTH guest changed => +OK\nAUTH new app-secret => +OK",
    );
    scratch.client().expect("AUTH old => -WRONGPASS\nAUTH new => +OK");
    assert!(server.terminate().success());
}

#[test]
fn a_bad_or_emptied_file_leaves_the_users_as_they_were() {
    let scratch = Scratch::new();
    let server = scratch.serve_users("");
    for (contents, fault) in [("[users.app", "line 1"), ("", "no user is left")] {
        scratch.write("config.toml", contents);
        scratch.signal(Signal::HUP);
        eventually(|| await_log(&server, "kept the old users").contains(fault));
        scratch.client().expect("GET a => -NOAUTH");
        scratch.log_in("app");
    }
}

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
    for (contents, fault) in [(&chain[..200], "PEM"), (&chain[..], r#"server.key\" are unusable"#)]
    {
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

#[test]
fn a_hangup_follows_the_key_of_the_default_password() {
    let scratch = Scratch::new();
    scratch.write("password", "first");
    scratch.write("other", "second");
    let server = scratch.serve_users("");
    let reloads = || server.log().matches("reloaded the users").count();
    for (setting, logins) in [
        (DEFAULT_USER, "AUTH first => +OK"),
        ("client-password-file = 'other'\n", "AUTH first => -WRONGPASS\nAUTH second => +OK"),
        ("", "AUTH default second => -WRONGPASS"),
    ] {
        let earlier = reloads();
        scratch.write("config.toml", format!("{BASE}{setting}{USERS}"));
        scratch.signal(Signal::HUP);
        eventually(|| reloads() > earlier);
        scratch.client().expect(logins);
    }
    assert!(!server.log().contains("only at a restart"), "{}", server.log());
}

#[test]
fn a_hangup_names_the_changes_that_need_a_restart_and_keeps_the_flags() {
    let scratch = Scratch::new();
    scratch.write("password", "sesame");
    scratch.write("config.toml", format!("{BASE}{DEFAULT_USER}cache = '1MiB'\nidle-time = '1h'"));
    let words = "serve --config config.toml --client-password-file password --script-time 1s";
    let (server, _) = scratch.launch("exec", words, "listening on ");

    scratch.write("config.toml", format!("{BASE}cache = '2MiB'\nscript-time = '2s'\njson = false"));
    scratch.signal(Signal::HUP);
    assert_eq!(await_log(&server, "only at a restart "), "keys=\"cache, idle-time\"");
    await_log(&server, "reloaded the users");
    scratch.client().expect("GET a => -NOAUTH\nAUTH sesame => +OK");
}

#[test]
fn a_certificate_that_is_not_valid_now_replaces_none_and_is_warned_of_at_the_start() {
    let scratch = Scratch::with_pki();
    scratch.write("password", "sesame");
    let words = format!("serve data {TLS} --client-password-file password");
    let (server, address) = scratch.serve(&words);
    let authority = fs::read(scratch.path("ca.pem")).unwrap();
    let key = fs::read_to_string(scratch.path("server.key")).unwrap();
    let key = rcgen::KeyPair::from_pem(&key).unwrap();

    for (year, fault) in [(3000, "is not valid before 3000-01-01"), (2000, "expired at 2001-01-01")]
    {
        let mut parameters = rcgen::CertificateParams::default();
        parameters.not_before = rcgen::date_time_ymd(year, 1, 1);
        parameters.not_after = rcgen::date_time_ymd(year + 1, 1, 1);
        scratch.write("server.pem", parameters.self_signed(&key).unwrap().pem());
        eventually(|| await_log(&server, "kept the old certificates").contains(fault));
        connect(&address, &authority).unwrap();
    }

    drop(server);
    await_log(&scratch.serve(&words).0, "expired at 2001-01-01");
}

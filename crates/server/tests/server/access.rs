//! Who may do what: passwords, certificates, evidence and the owner.

use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use sealstone::tee::Policy;
use sealstone::tee::sim::{Sim, SimVerifier};
use sealstone::{ErrorKind, MemoryStorage, Result};
use sealstone_server::provision::{MAX_REQUEST_BYTES, Provision};
use sealstone_server::{Attested, Limits, Owner, Server, Setup, Tls};
use sealstone_testkit::services::Pki;
use sealstone_testkit::{assert_refused, key, refusal, tiny};

use crate::harness::Served;

#[test]
fn nothing_is_served_before_the_password() {
    let served = Served::new();
    let mut earlier = served.client();
    earlier.expect("AUTH any => -ERR AUTH <password> called without\nSET a 1 => +OK");
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    let setup =
        |password| Setup { store: Ok(served.db.clone()), tls: None, password: Some(password) };
    assert_eq!(refusal(served.server.set_up(setup(""))), ErrorKind::InvalidInput);
    served.server.set_up(setup("sesame")).unwrap();
    earlier.expect("GET a => closed");
    assert_eq!(subscriber.reply(), "closed");

    served.client().expect(
        "GET a => -NOAUTH
         MULTI => -NOAUTH
         INFO => -NOAUTH
         HELLO 3 => -NOAUTH
         SEALSTONE.HEARTBEAT => -NOAUTH
         AUTH sesam => -WRONGPASS
         AUTH admin sesame => -WRONGPASS
         HELLO 3 AUTH default open => -WRONGPASS
         AUTH sesame => +OK
         GET a => 1",
    );
    assert!(served.client().call("HELLO 3 AUTH default sesame").starts_with('{'));

    let mut pooled = served.client();
    for _ in 0..20 {
        pooled.expect("AUTH sesame => +OK\nRESET => +RESET");
    }

    let mut guesser = served.client();
    for _ in 0..16 {
        guesser.expect("AUTH guess => -WRONGPASS");
    }
    assert_eq!(guesser.reply(), "closed");
    assert!(served.client().send(b"*2\r\n$9000\r\n").reply().contains("over the limit"));
}

#[test]
fn over_tls_only_the_owner_provisions_and_strangers_are_refused() {
    let clients = Pki::generate();
    let owners = Pki::generate();
    let strangers = Pki::generate();
    let (sender, requests) = mpsc::channel();
    let provision = move |_: &Server, request: Provision| {
        sender.send(request.create).unwrap();
        Ok(())
    };
    let owner = Owner::new(&owners.read("client.pem"), provision).unwrap();
    let sim = Box::new(Sim::new().unwrap().code("ours"));
    let server = Server::new(Limits::default(), Some(sim), Some(owner)).unwrap();
    let tls = Tls::new(&clients.read("server.pem"), &clients.read("server.key")).unwrap();
    let db = tiny().open_storage(MemoryStorage::new(), &key()).unwrap();
    let set_up = |tls| {
        server.set_up(Setup { store: Ok(db.clone()), tls: Some(tls), password: None }).unwrap()
    };
    set_up(tls.clone().client_authority(&clients.read("ca.pem")).unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serving = server.clone();
    thread::spawn(move || serving.serve_tcp(&listener));

    let connect = |code: &[u8], pki: Option<&Pki>| -> Result<Attested> {
        let identity = pki.map(|pki| ["client.pem", "client.key"].map(|name| pki.read(name)));
        let identity = identity.as_ref().map(|pair| pair.each_ref().map(Vec::as_slice));
        Attested::connect(
            &address,
            &SimVerifier,
            &Policy::measurement(sealstone_crypto::hash(code)),
            identity,
        )
    };
    let empty = Provision::default();
    assert_refused(connect(b"theirs", Some(&owners)), ErrorKind::Untrusted, "its measurement");
    assert_eq!(refusal(connect(b"ours", Some(&strangers))), ErrorKind::Unavailable);
    assert_refused(connect(b"ours", None).unwrap().heartbeat(), ErrorKind::InvalidInput, "NOAUTH");
    assert_refused(
        connect(b"ours", None).unwrap().provision(&empty),
        ErrorKind::InvalidInput,
        "NOAUTH",
    );

    let mut client = connect(b"ours", Some(&clients)).unwrap();
    client.heartbeat().unwrap();
    assert_refused(client.provision(&empty), ErrorKind::InvalidInput, "NOPERM");

    let request = Provision { create: true, ..Provision::default() };
    connect(b"ours", Some(&owners)).unwrap().provision(&request).unwrap();
    let huge = Provision { heartbeat: Some("0".repeat(MAX_REQUEST_BYTES)), ..Provision::default() };
    let refused = connect(b"ours", Some(&owners)).unwrap().provision(&huge);
    assert_refused(refused, ErrorKind::InvalidInput, "over 512 KiB");
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), [true]);

    // With neither an authority nor a password, TCP is not open to all.
    set_up(tls);
    assert_refused(connect(b"ours", None).unwrap().heartbeat(), ErrorKind::InvalidInput, "NOAUTH");
}

#[test]
fn a_request_without_later_options_has_only_the_fields_that_the_first_release_accepts() {
    let json = serde_json::to_value(Provision::default()).unwrap();
    let mut fields = Vec::from_iter(json.as_object().unwrap().keys());
    fields.sort();
    assert_eq!(
        fields,
        ["accept_rollback", "create", "heartbeat", "recovery_key", "reencrypt", "settings"]
    );
}

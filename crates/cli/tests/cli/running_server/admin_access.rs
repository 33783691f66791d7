//! Who may ask a running server, and who may answer for one.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use sealstone::Db;

use super::harness::{TLS, tls_address};
use crate::scratch::Scratch;

#[test]
fn only_an_administrator_may_ask() {
    let scratch = Scratch::new();
    scratch.ok("keygen stranger");
    let server = scratch.serve_users("");

    scratch.fails("heartbeat data --key-file stranger", 3, "key");
    scratch.fails("heartbeat --server unix://socket", 2, "needs a password");
    let as_user = |user, password| {
        format!(
            "heartbeat --server unix://{user}@socket --server-password-file {password}.password"
        )
    };
    scratch.fails(&as_user("root", "app"), 2, "refused the password");
    scratch.fails(&as_user("app", "app"), 2, "NOPERM");
    scratch.fails(&as_user("guest", "guest"), 2, "NOPERM");
    assert!(!server.log().contains("admin request"), "{}", server.log());

    assert!(scratch.log_in("root").call("SEALSTONE.ADMIN nonsense").contains("not understood"));
    scratch.fails("heartbeat data --server unix://socket", 2, "takes the place of DIR");
    scratch.fails("backup data /copy --server unix://socket", 2, "takes the place of DIR");
}

#[test]
fn an_administrator_can_ask_over_tls() {
    let scratch = Scratch::with_pki();
    let server = scratch.serve_users(&format!("{TLS}client-ca = 'ca.pem'"));
    let heartbeat = format!(
        "heartbeat --server rediss://root@{} --server-password-file root.password --server-ca ca.pem",
        tls_address(&server)
    );
    let printed =
        scratch.ok(&format!("{heartbeat} --client-cert client.pem --client-key client.key"));
    assert_eq!(printed, scratch.ok("heartbeat data"));
    assert_ne!(scratch.feed(&heartbeat, b"").code, 0);
}

#[test]
fn a_process_without_the_key_learns_no_key_and_forges_no_answer() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    scratch.write("phrase", "open sesame\n");
    let _writer = scratch.open_with(Db::builder());
    let listener = UnixListener::bind(scratch.path("data/.sealstone.admin")).unwrap();

    let success = br#"{"Ok":{"result":{"json":{},"text":"ok"},"notes":[]}}"#;
    for first_byte in [&[][..], &[0], &[1]] {
        let pose_as_server = || {
            // The first connection only looks for a server.
            let (mut stream, _) = listener.accept().and_then(|_| listener.accept()).unwrap();
            stream.write_all(&[0; 32]).unwrap();
            let mut request = Vec::new();
            stream.read_to_end(&mut request).unwrap();
            stream.write_all(&[first_byte, success].concat()).unwrap();
            request
        };
        let request = thread::scope(|scope| {
            let impostor = scope.spawn(pose_as_server);
            let rotate = "key rotate data --keep-current --new-passphrase-file phrase";
            scratch.fails(rotate, 4, "not from a holder of the store's key");
            impostor.join().unwrap()
        });
        let seen = String::from_utf8_lossy(&request);
        assert!(request.len() > 100 && !seen.contains("sesame") && !seen.contains("Key"));
    }
}

#[test]
fn a_server_on_a_copy_from_before_a_rotation_cannot_answer_for_the_store() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    scratch.copy("data", "old");
    scratch.ok("key rotate data");
    assert_eq!(heartbeat_through_server_of_old(&scratch, ""), 3);
}

#[test]
fn a_server_on_an_old_copy_cannot_vouch_for_a_later_heartbeat() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    scratch.copy("data", "old");
    scratch.ok("put data a 2");
    let expect = format!("--expect {}", scratch.ok("heartbeat data").trim());
    assert_eq!(heartbeat_through_server_of_old(&scratch, &expect), 5);
}

/// Puts the socket of a server of `old` into `data`, and returns the exit code of `heartbeat data`.
fn heartbeat_through_server_of_old(scratch: &Scratch, options: &str) -> i32 {
    let (_server, _) = scratch.serve("serve old --socket socket");
    let _writer = scratch.open_with(Db::builder());
    fs::rename(scratch.path("old/.sealstone.admin"), scratch.path("data/.sealstone.admin"))
        .unwrap();
    scratch.feed(&format!("heartbeat data {options}"), b"").code
}

//! `import` from a URL: the options that it refuses, and servers that give prepared answers.

use std::fs;
use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::thread;

use crate::Scratch;

/// Listens on the socket `name`, and sends `answer` to the first client whatever it asks.
fn answer_once(scratch: &Scratch, name: &str, answer: String) {
    let listener = UnixListener::bind(scratch.path(name)).unwrap();
    thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client.write_all(answer.as_bytes()).unwrap();
        // The client may hang up without reading all of it.
        let _ = io::copy(&mut client, &mut io::sink());
    });
}

fn info(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

#[test]
fn options_that_do_not_apply_are_refused() {
    let scratch = Scratch::new();
    fs::write(scratch.path("password"), "sesame").unwrap();
    for (words, message) in [
        ("data unix://absent --ttl 1h", "keep their databases and deadlines"),
        ("data unix://absent --no-expiry", "keep their databases and deadlines"),
        ("data unix://absent --keyspace other", "keep their databases and deadlines"),
        ("data unix://absent --format csv", "are for files"),
        ("data unix://absent --allow-bulk-load", "are for files"),
        ("data unix://absent --server-ca ca.pem", "are for TLS"),
        ("data unix://ann@absent", "no password"),
        ("data unix://:sesame@absent --server-password-file password", "leave one out"),
        ("data - --server-timeout 1s", "are for a server's URL"),
        ("unix://absent data", "directory first"),
    ] {
        scratch.fails(&format!("import {words}"), 2, message);
    }
    assert!(!scratch.path("data").exists());
}

#[test]
fn a_server_that_cannot_be_copied_leaves_no_store() {
    let scratch = Scratch::new();
    for (name, answer, code, message) in [
        ("silent", String::new(), 6, "did not answer in time"),
        ("web", "HTTP/1.1 400 Bad Request\r\n".into(), 6, "not in Redis's protocol"),
        ("huge", "$99999999999\r\n".into(), 6, "too large"),
        ("odd", "*0\r\n".into(), 6, "not one that Redis gives"),
        ("loading", info("loading:1\r\n# Keyspace\r\n"), 6, "still loading"),
        ("sentinel", info("# Sentinel\r\n"), 2, "lists no databases"),
    ] {
        let timeout = if answer.is_empty() { "50ms" } else { "1m" };
        answer_once(&scratch, name, answer);
        scratch.fails(
            &format!("import data unix://{name} --server-timeout {timeout}"),
            code,
            message,
        );
    }
    scratch.fails("import data unix://absent", 6, "cannot talk to the server at \"absent\"");
    assert!(!scratch.path("data").exists());
}

#[test]
fn a_password_that_the_server_quotes_is_not_shown() {
    let scratch = Scratch::new();
    answer_once(&scratch, "socket", "-ERR unknown command 'AUTH', with args: 'sesame'\r\n".into());
    let ran = scratch.feed("import data unix://:sesame@socket", b"");
    assert!(ran.err.contains("refused the password") && !ran.err.contains("sesame"), "{}", ran.err);
}

#[test]
fn a_deadline_that_has_passed_by_the_stores_time_leaves_the_key_absent() {
    let scratch = Scratch::new();
    for (kind, page) in [("string", "+new"), ("list", "*1 +new")] {
        scratch.ok("put data fleeting old");
        // The server's clock says 1970, and the key has five seconds left.
        let replies = format!(
            "+OK *2 +0 *1 +fleeting +{kind} +OK +QUEUED +QUEUED +QUEUED *3 {page} :5000 *2 +1 +0 "
        );
        let databases = info("# Keyspace\r\ndb0:keys=1\r\n");
        answer_once(&scratch, kind, databases + &replies.replace(' ', "\r\n"));
        scratch.ok(&format!("import data unix://{kind}"));
        assert_eq!(scratch.ok("scan data"), "");
    }
}

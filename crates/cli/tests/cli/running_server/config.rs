//! The configuration file, its example and its reference page, and the options of the listeners.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;

use super::harness::{BASE, TLS, tls_address};
use crate::scratch::Scratch;

fn mode(scratch: &Scratch, name: &str) -> u32 {
    fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777
}

fn read_from_repository(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

#[test]
fn paths_begin_at_the_file_and_flags_override_it() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("etc")).unwrap();
    scratch.ok("keygen etc/own.key");
    let more = "key-file = 'own.key'\nanchor = 'file:anchor'\nsocket-mode = 0o660\nvolume = false";
    scratch.write("etc/config.toml", format!("{BASE}{more}"));

    let (server, _) = scratch.serve("serve --config etc/config.toml");
    assert_eq!(mode(&scratch, "etc/socket"), 0o660);
    assert!(server.terminate().success());
    // The file's key has overridden the environment's.
    scratch.ok("verify etc/data --key-file etc/own.key --anchor file:etc/anchor");

    scratch.write("phrase", "open sesame");
    let flags = "--anchor file:second --socket-mode 640 --socket socket -- other";
    let words = format!("--passphrase-file phrase serve --config etc/config.toml {flags}");
    let (server, _) = scratch.serve(&words);
    assert_eq!(mode(&scratch, "socket"), 0o640);
    assert!(server.terminate().success());
    scratch.ok("verify other --passphrase-file phrase --anchor file:second");
}

#[test]
fn a_file_from_windows_works() {
    let scratch = Scratch::new();
    let text = format!("\u{feff}{BASE}# {}\n", "ü😀".repeat(100)).replace('\n', "\r\n");
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for contents in [text.into_bytes(), utf16] {
        scratch.write("config.toml", contents);
        let _server = scratch.serve("serve --config config.toml");
        scratch.client().expect("PING => +PONG");
    }
}

#[test]
fn a_fault_is_named_with_its_line_and_creates_no_store() {
    let scratch = Scratch::new();
    scratch.write("password", "secret");
    let user = "[users.ann]\nrole = 'reader'\npassword-file = 'password'";
    for (more, fault) in [
        ("colour = 'red'", "line 3: \"colour\" is unknown"),
        ("\nkey_file = 'key'", "line 4: \"key_file\" is unknown; write - in place of _"),
        ("[tls]\ncert = 'a'", "line 3: \"tls\" is unknown"),
        ("config = 'config.toml'", "line 3: \"config\" is unknown"),
        ("cache = 'lots'", "line 3: cache: write a number of bytes"),
        ("cache = [1]", "line 3: cache: write a string"),
        ("durability = 'firm'", "line 3: durability: write one of buffered, os, disk, anchored"),
        ("max-connections = -1", "line 3: max-connections: invalid digit"),
        ("socket-mode = 999", "line 3: socket-mode: write three octal digits"),
        ("replica = 'yes'", "line 3: replica: write true or false"),
        ("notify-keyspace-events = 'E?'", "line 3: notify-keyspace-events is"),
        ("key-file = ''", "line 3: key-file: it is empty"),
        ("socket = 'again'", "line 3: duplicate key"),
        ("cache = 'sesame", "line 3: "),
        ("[users.ann]\nrole = 'king'", "line 4: unknown variant `king`"),
        ("[users.ann]\nrole = 'reader'", "line 3: missing field `password-file`"),
        ("[users.ann]\nrole = 'reader'\npassword-file = 'lost'", "line 5: cannot read"),
        (&format!("{user}\npassword = 'sesame'"), "line 6: unknown field `password`"),
        (&format!("{user}\ndatabases = [16]"), "line 6: "),
        (&format!("{user}\nidle-time = '1h'"), "move it above the first [users.NAME]"),
        ("listen = '127.0.0.1:0'", "line 3: listen needs tls-"),
        ("listen = '127.0.0.1:0'\ntls-cert = 'a'", "needs tls-key"),
        ("replica = true\nvolume = true", "line 3: replica and volume do not go together"),
        (
            "anchor = 'etcd://127.0.0.1:1/a'\nstandby = true\ndurability = 'disk'",
            "line 5: this cannot fail over",
        ),
    ] {
        scratch.write("config.toml", format!("{BASE}{more}\n"));
        let ran = scratch.feed("serve --config config.toml", b"");
        assert!(ran.code == 2 && ran.err.contains(fault), "{more}: {}", ran.err);
        assert!(!ran.err.contains("sesame"), "{}", ran.err);
    }
    scratch.write("config.toml", "");
    scratch.fails("serve data --config config.toml", 2, "\": the server needs socket or listen");
    scratch.fails("serve --socket s --config config.toml", 2, "\": the server needs dir");
    scratch.fails("serve --config missing.toml --json", 2, "{\"");
    scratch.fails("serve --config /dev/null", 2, "not a regular file");
    assert!(!scratch.path("data").exists());
}

#[test]
fn users_have_their_roles_and_databases() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("");
    scratch.client().expect("GET a => -NOAUTH");
    scratch.log_in("app").expect("SET a 1 => +OK\nSELECT 2 => +OK\nSELECT 1 => -NOPERM");
    scratch.log_in("guest").expect("GET a => 1\nSET a 2 => -NOPERM");
}

#[test]
fn the_limits_reach_the_server() {
    let scratch = Scratch::new();
    let limits = "max-connections = 1\nclient-memory = '3MiB'\nscript-memory = '1MiB'";
    let _server = scratch.serve_users(limits);
    let mut first = scratch.log_in("app");
    assert_eq!(scratch.client().reply(), "-ERR max number of clients reached");
    first.expect("CONFIG GET maxmemory-clients => [maxmemory-clients 3145728]");
    first.expect("EVAL return#string.rep('a',1000) 0 => :1000");
    let refusal = first.call("EVAL return#string.rep('a',2000000) 0");
    assert!(refusal.starts_with('-') && refusal.contains("memory"), "{refusal}");
}

#[test]
fn the_example_runs() {
    let scratch = Scratch::new();
    scratch.write("sealstone.toml", read_from_repository("deploy/sealstone.toml"));
    scratch.ok("keygen store.key");
    scratch.write("admin.password", "admin-secret");
    scratch.write("app.password", "app-secret");
    let _server =
        scratch.serve("serve data --config sealstone.toml --socket socket --metrics 127.0.0.1:0");
    scratch.log_in("app").expect("SET a 1 => +OK");
    scratch.ok("verify --server unix://admin@socket --server-password-file admin.password");
}

#[test]
fn the_reference_has_every_option() {
    let page = read_from_repository("docs/reference/server-configuration.md");
    let help = Scratch::new().ok("serve --help");
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let keys = Vec::from_iter(flags.filter(|flag| !["config", "keyspace"].contains(flag)));
    assert!(keys.contains(&"socket") && keys.contains(&"anchor"), "{help}");
    for key in keys {
        assert!(page.contains(&format!("`{key}`")), "{key}");
    }
}

/// The standard library's own backlog has room for 128.
#[test]
#[cfg(target_os = "linux")]
fn a_crowd_of_clients_can_wait_to_be_accepted() {
    let scratch = Scratch::with_pki();
    let server = scratch.serve_users(TLS);
    let address = tls_address(&server).parse().unwrap();
    let system_limit = fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap();
    let crowd = system_limit.trim().parse::<usize>().unwrap().min(2000);

    scratch.signal(Signal::STOP);
    for _ in 0..crowd {
        // A connection stays in the backlog after its client has closed it.
        TcpStream::connect_timeout(&address, Duration::from_secs(60)).unwrap();
    }
}

#[test]
fn a_new_store_is_logged_and_can_be_forbidden() {
    let scratch = Scratch::new();
    scratch.fails("serve data --socket socket --no-create", 6, "data");
    assert!(!scratch.path("data").exists());

    for (more, creations) in [("", 1), ("no-create = true", 0)] {
        let server = scratch.serve_users(more);
        assert_eq!(server.log().matches("created a new one").count(), creations);
    }
}

#[test]
fn a_durability_that_leaves_the_anchor_behind_gets_a_warning() {
    let disk = "durability = 'disk'\n";
    let anchor = "anchor = 'file:anchor'\n";
    for (more, warnings) in [(disk, 0), (anchor, 0), (&format!("{disk}{anchor}"), 1)] {
        let scratch = Scratch::new();
        let log = scratch.serve_users(more).log();
        assert_eq!(log.matches("before they are anchored").count(), warnings, "{log}");
    }
}

#[test]
fn keyspace_notifications_are_on_from_the_start() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("notify-keyspace-events = 'E$'");
    let mut subscriber = scratch.log_in("app");
    subscriber.expect("SUBSCRIBE __keyevent@0__:set => [subscribe __keyevent@0__:set :1]");
    scratch.log_in("app").expect("SET a 1 => +OK");
    assert_eq!(subscriber.reply(), "[message __keyevent@0__:set a]");
}

//! The commands that work on a running server, by both ways in.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use super::harness::{AS_ADMIN, await_log};
use crate::scratch::Scratch;

/// What stands for the store in a command, for each way in.
const TARGETS: [&str; 2] = ["data", AS_ADMIN];

fn tables(scratch: &Scratch) -> Vec<String> {
    sealstone_testkit::folder::names(&scratch.path("data"), ".table")
}

#[test]
fn commands_give_what_they_give_without_a_server() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    let commands = [
        "verify {}",
        "key list {}",
        "compact {} --prefix a",
        "compact {} --keyspace missing",
        "stats {} --keyspace missing",
        "reencrypt {} --file 00000000000000000000000000000000",
        "reencrypt {} --file nonsense",
        "reencrypt {} --older-than 90d --rate 1GiB",
        "key add {}",
    ];
    let run_all = |target: &str| {
        let mut results = Vec::new();
        for command in commands {
            for format in ["", " --json"] {
                let ran = scratch.feed(&(command.replace("{}", target) + format), b"");
                results.push((command, ran.code, String::from_utf8(ran.out).unwrap(), ran.err));
            }
        }
        results
    };

    let offline = run_all("data");
    let server = scratch.serve_users("");
    for target in TARGETS {
        assert_eq!(run_all(target), offline);
    }

    let default_keyspace = |target| scratch.json(&format!("stats {target}"))["keyspaces"][0].take();
    let online = TARGETS.map(default_keyspace);
    assert!(scratch.ok("stats data").contains("keyspace default: sealing"));
    assert!(server.terminate().success());
    assert_eq!(online, ["data"; 2].map(default_keyspace));
}

#[test]
fn a_backup_holds_every_answered_write_while_a_client_goes_on() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("write-buffer = '16KiB'");
    let is_done = AtomicBool::new(false);
    let administer = |target: &str| {
        let answered: u64 = scratch.log_in("app").call("INCR count")[1..].parse().unwrap();
        let copy = scratch.path("copy").display().to_string();
        let heartbeat = scratch.ok(&format!("backup {target} {copy}"));
        let copied = scratch.ok(&format!("get copy count --expect {}", heartbeat.trim()));
        assert!(copied.trim().parse::<u64>().unwrap() >= answered);
        for command in ["compact", "reencrypt", "key rotate", "verify", "heartbeat"] {
            scratch.ok(&format!("{command} {target} --expect {}", heartbeat.trim()));
        }
    };

    thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = scratch.log_in("app");
            while !is_done.load(Relaxed) {
                assert!(client.call("INCR count").starts_with(':'));
            }
        });
        let outcome = scope.spawn(|| TARGETS.map(administer)).join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert!(!scratch.path("copy/.sealstone.admin").exists());
}

#[test]
fn a_relative_backup_path_begins_at_the_commands_directory() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("");
    fs::create_dir(scratch.path("elsewhere")).unwrap();
    let mut backup = scratch.command("backup ../data copy --key-file ../key");
    assert!(backup.current_dir(scratch.path("elsewhere")).output().unwrap().status.success());
    scratch.ok("verify elsewhere/copy");
    scratch.fails(&format!("backup copy {AS_ADMIN}"), 2, "absolute path");
}

#[test]
fn compaction_and_reencryption_replace_the_tables() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    let _server = scratch.serve_users("reencryption-rate = '1MiB'");
    for target in TARGETS {
        for command in ["compact", "reencrypt"] {
            let before = tables(&scratch);
            scratch.log_in("app").expect("SET a 2 => +OK");
            scratch.ok(&format!("{command} {target}"));
            assert!(tables(&scratch).iter().all(|table| !before.contains(table)), "{command}");
        }
        scratch.fails(&format!("reencrypt {target} --rate 1KiB"), 2, "--reencryption-rate");
    }
}

#[test]
fn a_heartbeat_that_the_served_store_has_not_reached_stops_the_command() {
    let scratch = Scratch::new();
    scratch.ok("put data a 1");
    let reached = scratch.ok("heartbeat data");
    scratch.copy("data", "fork");
    scratch.ok("put fork a 2");
    let of_fork = scratch.ok("heartbeat fork");

    let server = scratch.serve_users("");
    // The served store is then further on than the fork, so only the heartbeat's MAC tells them apart.
    scratch.log_in("app").expect("SET a 3 => +OK\nSET a 4 => +OK");
    scratch.ok("reencrypt data");
    let copy = scratch.path("copy");
    for target in TARGETS {
        let verified = scratch.json(&format!("verify {target} --expect {}", reached.trim()));
        assert_eq!(verified["as_new_as"], "heartbeat");
        let backup = format!("backup {target} {} --expect {}", copy.display(), of_fork.trim());
        scratch.fails(&backup, 5, "heartbeat");
    }
    assert!(!copy.exists());

    let latest = scratch.ok("heartbeat data");
    drop(server);
    assert_eq!(scratch.ok(&format!("get data a --expect {}", latest.trim())), "4\n");
}

#[test]
fn verify_asks_the_servers_anchor() {
    let scratch = Scratch::new();
    let _server = scratch.serve_users("anchor = 'file:anchor'\nanchor-check-interval = '1h'");
    for target in ["data --anchor file:anchor", AS_ADMIN] {
        assert_eq!(scratch.json(&format!("verify {target}"))["as_new_as"], "anchor");
    }
    scratch.fails("verify data", 2, "no anchor was given");

    scratch.ok("backup data copy --anchor file:anchor");
    scratch.ok("restore copy successor --anchor file:anchor");
    scratch.fails(&format!("verify {AS_ADMIN}"), 5, "anchor");
}

#[test]
fn a_rotation_revokes_a_key_at_once_and_none_brings_it_back() {
    for target in TARGETS {
        let scratch = Scratch::new();
        scratch.ok("keygen recovery");
        scratch.write("phrase", "open sesame\n");
        let server = scratch.serve_users("");
        let slots = scratch.ok(&format!("key add {target} --recovery-key-file recovery"));
        assert_eq!(slots, "root-key\nrecovery-key\n");

        let ran = scratch.feed(&format!("key rotate {target} --new-passphrase-file phrase"), b"");
        assert_eq!(ran.out, b"passphrase\nrecovery-key\n", "{}", ran.err);
        assert!(ran.err.contains("the server's own key no longer opens"), "{}", ran.err);
        await_log(&server, "the server's own key no longer opens");
        scratch.fails("stats data", 3, "key");
        scratch.ok("stats data --key-file recovery");

        scratch.log_in("app").expect("SET a 1 => +OK");
        scratch.ok(&format!("key rotate {target} --keep-current --passphrase-file phrase"));
        assert!(!server.log().contains("sesame"));
        assert!(server.terminate().success());
        scratch.fails("get data a", 3, "key");
        assert_eq!(scratch.ok("get data a --passphrase-file phrase"), "1\n");
    }
}

#[test]
fn the_admin_socket_works_at_a_long_path_and_does_no_harm_when_left_behind() {
    let scratch = Scratch::new();
    let dir = format!("{0}/{0}", "d".repeat(100));
    let socket = scratch.path(&dir).join(".sealstone.admin");
    let serve = || scratch.serve(&format!("serve {dir} --socket socket")).0;

    let killed = serve();
    scratch.ok(&format!("heartbeat {dir}"));
    drop(killed);
    assert!(socket.exists());
    scratch.ok(&format!("backup {dir} copy"));

    let server = serve();
    scratch.ok(&format!("heartbeat {dir}"));
    assert!(server.terminate().success());
    assert!(!socket.exists());
}

#[test]
fn a_copy_made_of_hard_links_is_not_taken_for_the_served_store() {
    let scratch = Scratch::new();
    let (server, _) = scratch.serve("serve data --socket socket");
    fs::create_dir(scratch.path("copy")).unwrap();
    for file in scratch.files("data") {
        fs::hard_link(&file, scratch.path("copy").join(file.file_name().unwrap())).unwrap();
    }
    scratch.ok("verify copy");
    assert!(!server.log().contains("admin request"), "{}", server.log());
}

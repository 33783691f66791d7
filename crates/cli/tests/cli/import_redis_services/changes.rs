//! Keys that change while they are read, and imports that are interrupted.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Output};
use std::thread;

use sealstone_testkit::services::RedisServer;

use super::{assert_same, import_from, imported, repeat, run};
use crate::Scratch;

/// Imports through a relay, which calls `interfere` before it passes on each request that holds
/// `marker`. That gets the count of such requests and the import's process, and may cut the connection.
fn import_with_interference(
    scratch: &Scratch,
    redis: &RedisServer,
    marker: &str,
    mut interfere: impl FnMut(usize, &mut Child) -> ControlFlow<()>,
) -> Output {
    let listener = UnixListener::bind(scratch.path("relay")).unwrap();
    let mut child = scratch.command("import data unix://relay").spawn().unwrap();
    let (client, _) = listener.accept().unwrap();
    let server = UnixStream::connect(redis.socket()).unwrap();

    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut &client));
        let mut buffer = vec![0; 64 << 10];
        let mut count = 0;
        while let Ok(length @ 1..) = (&client).read(&mut buffer) {
            if String::from_utf8_lossy(&buffer[..length]).contains(marker) {
                count += 1;
                if interfere(count, &mut child).is_break() {
                    break;
                }
            }
            (&server).write_all(&buffer[..length]).unwrap();
        }
        server.shutdown(Shutdown::Both).unwrap();
    });
    drop(client);
    child.wait_with_output().unwrap()
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn a_key_that_changes_midway_arrives_as_it_is_afterwards() {
    let changes = ["LPOP list", "DEL list", "PEXPIRE list 0", "SET list text", "EXPIRE list 5000"];
    // The first request for a range is in the pipeline of first pages. The third is among the pages.
    for (change, when) in changes.into_iter().flat_map(|change| [(change, 1), (change, 3)]) {
        let redis = RedisServer::start("");
        repeat(&redis, 1000, "call('RPUSH', 'list', i)");
        let scratch = Scratch::new();
        let output = import_with_interference(&scratch, &redis, "LRANGE", |count, _| {
            if count == when {
                run(&redis, change);
            }
            Continue(())
        });
        assert!(output.status.success(), "{change}: {output:?}");
        assert_same(&scratch, &redis);
    }
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn a_key_that_keeps_changing_is_left_out() {
    let redis = RedisServer::start("");
    repeat(&redis, 1000, "call('RPUSH', 'list', i) call('SET', 'calm', i)");
    let scratch = Scratch::new();
    let output = import_with_interference(&scratch, &redis, "LRANGE", |_, _| {
        run(&redis, "LPOP list");
        Continue(())
    });
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(output.stdout, b"0\tlist\tit kept changing while it was read\n");
    assert_eq!(Vec::from_iter(imported(&scratch).into_keys()), [(0, "calm".into())]);
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn a_lost_connection_keeps_the_whole_keys_alone() {
    let redis = RedisServer::start("");
    repeat(&redis, 1000, "call('RPUSH', 'list', i) call('SET', 'small', i)");
    let scratch = Scratch::new();
    let cut = |count, _: &mut Child| if count == 4 { Break(()) } else { Continue(()) };
    let output = import_with_interference(&scratch, &redis, "LRANGE", cut);
    assert_eq!(output.status.code(), Some(6));
    assert!(String::from_utf8_lossy(&output.stderr).contains("import again"), "{output:?}");
    assert_eq!(Vec::from_iter(imported(&scratch).into_keys()), [(0, "small".into())]);
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn a_killed_import_leaves_the_old_key_and_the_next_one_cleans_up() {
    let redis = RedisServer::start("");
    run(&redis, "RPUSH list old");
    let scratch = Scratch::new();
    scratch.ok(&import_from(&redis));
    let before = imported(&scratch);

    // Enough is read before the kill for several commits.
    repeat(&redis, 3000, "call('RPUSH', 'list', ('x'):rep(10000))");
    import_with_interference(&scratch, &redis, "LRANGE", |count, child| {
        if count < 25 {
            return Continue(());
        }
        child.kill().unwrap();
        Break(())
    });
    let mut after = imported(&scratch);
    assert!(after.remove(&(0, "sealstone:import:partial".into())).is_some());
    assert_eq!(after, before);

    run(&redis, "LTRIM list 0 1");
    scratch.ok(&import_from(&redis));
    assert_same(&scratch, &redis);
}

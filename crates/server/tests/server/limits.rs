//! What the server does at its limits.

use std::time::Duration;

use sealstone_testkit::eventually;
use sealstone_testkit::resp::request;

use crate::harness::Served;

#[test]
fn a_malformed_or_huge_request_is_refused_at_its_head() {
    let served = Served::new();
    for (bytes, finding) in [
        (&b"*1\r\n*1\r\n"[..], "expected '$', got '*'"),
        (b"*x\r\n", "invalid multibulk length"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b"get \"a\r\n", "unbalanced quotes"),
        (b"*1\r\n$1\r\nab\r\n", "longer than it says"),
        (b"*99999999999999999999999\r\n", "over the limit"),
        (b"*1\r\n$536870913\r\n", "over the limit"),
        (&[b'a'; 16 << 10], "over 16 KiB"),
    ] {
        let mut client = served.client();
        assert_eq!(client.send(&[b"SET a 1\r\n", bytes].concat()).reply(), "+OK");
        assert!(client.reply().contains(finding), "{finding}");
        assert_eq!(client.reply(), "closed");
    }
}

#[test]
fn replies_and_queues_are_bounded() {
    let served = Served::with_limits(|limits| {
        limits.message_bytes = 10_000;
        limits.small_message_bytes = 1000;
    });
    let mut client = served.client();
    let value = "v".repeat(6000);
    client.expect(&format!(
        "SET a {value} => +OK
         SET b {value} => +OK
         MGET a b => -ERR the reply is over the limit
         SEALSTONE.RANGE - + => [a {value}]
         MULTI => +OK
         DEL b => +QUEUED
         MGET a a => +QUEUED
         EXEC => -ERR the reply is over the limit
         EXISTS b => :1
         MULTI => +OK
         SET c {value} => +QUEUED
         SET d {value} => -ERR the request, with what is queued"
    ));
    assert_eq!(client.reply(), "closed");
    assert_eq!(served.db.get("c").unwrap(), None);
}

#[test]
fn clients_take_turns_with_large_data() {
    let served = Served::with_limits(|limits| {
        limits.memory_bytes = 2000;
        limits.small_message_bytes = 1000;
        limits.memory_wait_time = Duration::MAX;
    });
    let mut clients = [(); 4].map(|()| served.client());
    let large = request(["SET", "a", &"v".repeat(5000)]);

    for client in &mut clients {
        client.send(&large[..2000]);
    }
    served.client().expect("PING => +PONG");
    for client in &mut clients {
        client.send(&large[2000..]);
    }
    for client in &mut clients {
        assert_eq!(client.reply(), "+OK");
    }
}

#[test]
fn connections_are_counted_and_idle_ones_closed() {
    let served = Served::with_limits(|limits| limits.connections = 1);
    let mut first = served.client();
    first.expect("PING => +PONG");
    assert_eq!(served.client().reply(), "-ERR max number of clients reached");
    drop(first);
    eventually(|| {
        let mut client = served.client();
        client.try_send(b"PING\r\n") && client.reply() == "+PONG"
    });

    let served = Served::with_limits(|limits| limits.idle_time = Duration::from_millis(20));
    assert_eq!(served.client().reply(), "closed");
}

#[test]
fn clients_leave_the_reserved_descriptors_alone() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let name = "limits::clients_leave_the_reserved_descriptors_alone";
    sealstone_testkit::child::isolate(name, &[], |_| {
        let limit = Rlimit { current: Some(100), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        let served = Served::with_limits(|limits| limits.reserved_descriptors = 70);
        let mut clients = [(); 30].map(|()| served.client());
        for client in &mut clients {
            client.expect("PING => +PONG");
        }
        let mut one_more = served.client();
        one_more.try_send(b"PING\r\n");
        assert_eq!(one_more.reply(), "-ERR max number of clients reached");
    });
}

#[test]
fn a_subscriber_and_a_blocked_client_are_not_idle() {
    let served = Served::with_limits(|limits| limits.idle_time = Duration::from_secs(2));
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    let mut blocked = served.blocked_client("BLPOP jobs 0");

    assert_eq!(served.client().reply(), "closed");
    served.client().expect("PUBLISH news a => :1\nLPUSH jobs b => :1");
    assert_eq!(subscriber.reply(), "[message news a]");
    assert_eq!(blocked.reply(), "[jobs b]");
}

#[test]
fn ten_thousand_clients_are_served_by_a_few_threads() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let name = "limits::ten_thousand_clients_are_served_by_a_few_threads";
    sealstone_testkit::child::isolate(name, &[], |_| {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        // Both ends of each connection are in this process, so a low hard limit allows fewer.
        let count = maximum.map_or(10_000, |limit| 10_000.min((limit as usize - 64) / 2));
        eprintln!("{count} clients");

        let served = Served::new();
        let mut clients = Vec::from_iter((0..count).map(|_| served.client()));
        for client in &mut clients {
            client.send(b"INCR n\r\n");
        }
        let mut counts = Vec::from_iter(
            clients.iter_mut().map(|client| client.reply()[1..].parse::<usize>().unwrap()),
        );
        counts.sort_unstable();
        assert_eq!(counts, Vec::from_iter(1..=count));
        assert!(served.server.status().memory_bytes < count << 10);
        #[cfg(target_os = "linux")]
        assert!(std::fs::read_dir("/proc/self/task").unwrap().count() < 20);
    });
}

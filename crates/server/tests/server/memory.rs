//! The memory budget, against clients that never read.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use sealstone_testkit::eventually;
use sealstone_testkit::resp::request;

use crate::harness::{Served, pipeline};

const BUDGET: usize = 4 << 20;
const MESSAGE: usize = 2 << 20;
/// What a connection may hold when the budget is spent, with the slack of its buffers.
const SMALL: usize = 64 << 10;

fn serve(memory_wait_time: Duration) -> Served {
    let served = Served::with_limits(|limits| {
        limits.memory_bytes = BUDGET;
        limits.message_bytes = MESSAGE;
        limits.memory_wait_time = memory_wait_time;
    });
    served.db.put("large", vec![b'x'; 1 << 20]).unwrap();
    served
}

/// Sends `bytes` over and over, and reads nothing, until the server takes no more.
fn flood(served: &Served, first: &[u8], bytes: &[u8]) -> UnixStream {
    let mut stream = UnixStream::connect(served.socket()).unwrap();
    stream.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    stream.write_all(first).unwrap();
    while stream.write_all(bytes).is_ok() {}
    stream
}

#[test]
fn no_kind_of_flood_gets_round_the_budget_and_small_requests_go_on() {
    let word = "w".repeat(1000);
    let get = request(["GET", "large"]).repeat(1000);
    let queued = request(["SET", "a", &word]).repeat(30);
    for (first, repeated) in [
        (Vec::new(), &get),
        (request(["BLPOP", "nothing", "0"]), &get),
        (request(["MULTI"]), &queued),
        (b"*40000\r\n".to_vec(), &format!("$1000\r\n{word}\r\n").repeat(30).into_bytes()),
    ] {
        let served = serve(Duration::MAX);
        thread::scope(|scope| {
            let floods = [(); 24].map(|()| scope.spawn(|| flood(&served, &first, repeated)));
            let mut most_bytes = 0;
            let mut client = served.client();
            while !floods.iter().all(|flood| flood.is_finished()) {
                client.expect("SET small 1 => +OK");
                most_bytes = most_bytes.max(served.server.status().memory_bytes);
                thread::sleep(Duration::from_millis(5));
            }
            assert!(most_bytes <= BUDGET + 3 * MESSAGE + 24 * SMALL, "{most_bytes}");
        });
        eventually(|| {
            served.server.status().connections == 0 && served.server.status().memory_bytes == 0
        });
    }
}

#[test]
fn clients_that_leave_replies_unread_cost_no_work() {
    let served = serve(Duration::MAX);
    let mut clients = [(); 20].map(|()| served.client());
    for client in &mut clients {
        client.send(&request(["GET", "large"]));
    }
    eventually(|| served.server.status().commands == 20);

    let rounds = || served.server.status().rounds;
    let before = rounds();
    let began = std::time::Instant::now();
    thread::sleep(Duration::from_millis(500));
    // The loop wakes ten times a second by itself, and may still be finishing the sends.
    let allowed = began.elapsed().as_millis() as u64 / 50 + 20;
    assert!(rounds() - before <= allowed, "{}", rounds() - before);

    // Each gets its turn once those before it have read.
    thread::scope(|scope| {
        for client in &mut clients {
            scope.spawn(|| assert_eq!(client.reply().len(), 1 << 20));
        }
    });
}

#[test]
fn those_that_hold_the_memory_are_closed_when_another_has_waited_too_long() {
    let served = serve(Duration::from_millis(100));
    let mut hoarders = [(); 6].map(|()| served.client());
    for hoarder in &mut hoarders {
        hoarder.send(&request(["GET", "large"]));
    }
    eventually(|| served.server.status().evicted_connections > 0);
    assert_eq!(served.client().call("GET large").len(), 1 << 20);
}

#[test]
fn a_subscriber_that_never_reads_is_closed_and_the_others_miss_nothing() {
    let served = serve(Duration::MAX);
    let mut subscribers = [(); 2].map(|()| served.client());
    for subscriber in &mut subscribers {
        subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    }

    let payload = "p".repeat(100_000);
    let mut publisher = served.client();
    let mut last_reply = String::new();
    for _ in 0..100 {
        last_reply = publisher.call(&format!("PUBLISH news {payload}"));
        assert!(subscribers[0].reply().ends_with("pp]"));
    }
    assert_eq!(last_reply, ":1");
    assert_eq!(served.server.status().evicted_connections, 1);
}

#[test]
fn a_long_read_whose_reply_is_over_the_budget_is_answered() {
    let served = Served::with_limits(|limits| limits.memory_bytes = 100_000);
    let mut client = served.client();
    for start in (0..20_000).step_by(100) {
        let members = Vec::from_iter((start..start + 100).map(|number| format!("m{number}")));
        client.call(&format!("SADD set {}", members.join(" ")));
    }
    assert_eq!(client.call("SMEMBERS set").split(' ').count(), 20_000);
}

#[test]
fn a_reply_that_is_turned_off_holds_no_memory() {
    let served = serve(Duration::MAX);
    let mut client = served.client();
    client.send(&pipeline(["CLIENT REPLY OFF", "GET large"]));
    eventually(|| served.server.status().commands == 2);
    served.client().expect("PING => +PONG\nPING => +PONG");
    assert!(served.server.status().memory_bytes < SMALL);
}

#[test]
fn a_message_closes_those_who_announce_requests_and_not_a_subscriber_that_keeps_up() {
    let served = serve(Duration::MAX);
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    let mut hoarders = [(); 3].map(|()| served.client());
    for hoarder in &mut hoarders {
        hoarder.send(b"*2\r\n$4\r\nECHO\r\n$2000000\r\n");
    }
    eventually(|| served.server.status().memory_bytes > BUDGET);

    // It fits in what a client may always send, but two copies do not fit in what one may always be sent.
    let mut publisher = served.client();
    let channel = "c".repeat(15_000);
    subscriber.call("PSUBSCRIBE * c*");
    subscriber.reply();
    publisher.expect(&format!("PUBLISH {channel} hello => :2"));
    assert!(subscriber.reply().ends_with(" hello]"));
    assert!(subscriber.reply().ends_with(" hello]"));
    assert!(served.server.status().evicted_connections > 0);
}

//! Nothing that rests on a write gets out before that write is as durable as the store was told.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sealstone::{Db, MemoryStorage};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Hooked, ManualClock, MemoryAnchor, Service, Stage};
use sealstone_testkit::resp::{Client, request};
use sealstone_testkit::{eventually, key};

use crate::harness::{Served, info_field, pipeline};

/// A server whose anchor the test can stop in the middle of a swap.
struct Anchored {
    served: Served,
    gate: Arc<Mutex<Gate>>,
}

#[derive(Default)]
struct Gate {
    /// For the next swap: whom to tell that it has begun, and who says how it ends.
    next_swap: Option<(Sender<()>, Receiver<Service>)>,
    is_down: bool,
}

impl Anchored {
    fn new() -> Self {
        let gate = Arc::new(Mutex::new(Gate::default()));
        let hook_gate = gate.clone();
        let anchor = Hooked::new(MemoryAnchor::default(), move |stage| {
            let next_swap =
                hook_gate.lock().unwrap().next_swap.take_if(|_| stage == Stage::Before("swap"));
            if let Some((on_begin, ending)) = next_swap {
                on_begin.send(()).unwrap();
                let is_down = ending.recv().unwrap() == Service::Down;
                hook_gate.lock().unwrap().is_down = is_down;
            }
            !hook_gate.lock().unwrap().is_down
        });
        let db = Db::builder().anchor(anchor).open_storage(MemoryStorage::new(), &key()).unwrap();
        let served = Served::with_cache(db);
        // This creates the server's keyspaces, which are commits of their own.
        served.client().expect("SADD other 1 => :1\nSET settled 1 => +OK");
        Self { served, gate }
    }

    /// Sends the requests, and returns once their commit waits for the anchor.
    fn send_until_swap(&self, client: &mut Client, requests: &[&str]) -> Sender<Service> {
        let (on_begin, begun) = mpsc::channel();
        let (end, ending) = mpsc::channel();
        self.gate.lock().unwrap().next_swap = Some((on_begin, ending));
        client.send(&pipeline(requests.iter().copied()));
        begun.recv().unwrap();
        end
    }

    /// A new client whose request has run.
    fn send(&self, words: &str) -> Client {
        let before = self.served.server.status().commands;
        let mut client = self.served.client();
        client.send(&request(words.split(' ')));
        eventually(|| self.served.server.status().commands > before);
        client
    }
}

#[test]
fn replies_messages_and_wake_ups_wait_for_their_commit_and_other_reads_do_not() {
    let anchored = Anchored::new();
    let served = &anchored.served;
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    let mut blocked = served.blocked_client("BLPOP jobs 0");
    let mut writer = served.client();

    let end =
        anchored.send_until_swap(&mut writer, &["SET a 1", "RPUSH jobs job", "PUBLISH news done"]);
    let mut reader = anchored.send("GET a");
    let mut lister = anchored.send("KEYS a*");
    served.client().expect("GET settled => 1\nSCARD other => :1");
    for client in [&mut writer, &mut reader, &mut lister, &mut subscriber, &mut blocked] {
        assert!(client.is_quiet());
    }

    end.send(Service::Up).unwrap();
    assert_eq!([writer.reply(), writer.reply(), writer.reply()], ["+OK", ":1", ":1"]);
    assert_eq!([reader.reply(), lister.reply()], ["1", "[a]"]);
    assert_eq!([subscriber.reply(), blocked.reply()], ["[message news done]", "[jobs job]"]);
}

#[test]
fn all_that_rests_on_a_failed_commit_gets_its_error_and_the_rest_of_a_pipeline_does_not() {
    let anchored = Anchored::new();
    let served = &anchored.served;
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    let mut writer = served.client();

    let end =
        anchored.send_until_swap(&mut writer, &["SET a 1", "ECHO between", "PUBLISH news early"]);
    let mut later_writer = anchored.send("INCR a");
    end.send(Service::Down).unwrap();
    assert!(writer.reply().starts_with("-INDETERMINATE"));
    assert_eq!(writer.reply(), "between");
    assert!(writer.reply().starts_with("-INDETERMINATE"));
    assert!(later_writer.reply().starts_with("-INDETERMINATE"));

    writer.expect("GET a => $-1\nPUBLISH news late => :1");
    assert_eq!(subscriber.reply(), "[message news late]");
}

#[test]
fn a_failed_commit_that_takes_effect_later_is_not_overwritten_in_part() {
    let anchored = Anchored::new();
    let mut client = anchored.served.client();
    anchored.send_until_swap(&mut client, &["SADD other 2"]).send(Service::Down).unwrap();
    assert!(client.reply().starts_with("-INDETERMINATE"));
    client.expect(
        "SCARD other => :1
         MULTI => +OK
         SADD other 3 => +QUEUED
         EXEC => -UNAVAILABLE
         EXEC => -ERR EXEC without MULTI",
    );

    anchored.gate.lock().unwrap().is_down = false;
    eventually(|| {
        client.expect("MULTI => +OK\nSADD other 4 => +QUEUED");
        client.call("EXEC") == "[:1]"
    });
    client.expect("SMEMBERS other => [1 2 4]\nSCARD other => :3");
}

#[test]
fn clients_that_write_one_key_share_a_commit() {
    let anchored = Anchored::new();
    let mut first = anchored.served.client();
    let end = anchored.send_until_swap(&mut first, &["INCR n"]);
    let before = anchored.served.server.status().commits;
    let mut others = [(); 30].map(|()| anchored.send("INCR n"));

    end.send(Service::Up).unwrap();
    for (index, client) in others.iter_mut().enumerate() {
        assert_eq!(client.reply(), format!(":{}", index + 2));
    }
    assert_eq!(anchored.served.server.status().commits, before + 1);
}

#[test]
fn a_writer_that_confirms_reads_gives_none_once_it_is_fenced() {
    let anchor = MemoryAnchor::default();
    let disk = Disk::new(0);
    let served = Served::of(
        Db::builder().anchor(anchor.clone()).open_storage(disk.clone(), &key()).unwrap(),
    );
    served.server.confirm_reads();
    let mut client = served.client();
    client.expect("SET a 1 => +OK\nGET a => 1");

    let copy = Disk::holding(&disk.image());
    let _successor = Db::builder().anchor(anchor).open_storage(copy, &key()).unwrap();
    client.expect("GET a => -FENCED");
    assert_eq!(info_field(&mut client, "alarm"), "fenced");
}

#[test]
fn a_cached_string_is_not_served_past_a_fence_a_deadline_or_a_commit_in_doubt() {
    let anchored = Anchored::new();
    let mut client = anchored.served.client();
    client.expect("GET settled => 1");
    anchored.send_until_swap(&mut client, &["SET settled 2"]).send(Service::Down).unwrap();
    assert!(client.reply().starts_with("-INDETERMINATE"));
    anchored.gate.lock().unwrap().is_down = false;
    eventually(|| anchored.served.db.sync().is_ok());
    client.expect("GET settled => 2\nSET other 1 => +OK\nGET settled => 2");

    let anchor = MemoryAnchor::default();
    let clock = ManualClock::default();
    let disk = Disk::new(0);
    let builder = Db::builder().anchor(anchor).clock(clock.clone());
    let served = Served::with_cache(builder.clone().open_storage(disk.clone(), &key()).unwrap());
    let mut client = served.client();
    client.expect("SET a 1 => +OK\nSET token 1 EX 1 => +OK\nGET token => 1");
    clock.advance(Duration::from_secs(1));
    client.expect("GET token => $-1");

    // That answer has had the time anchored, so a host that sets the clock back revives nothing.
    clock.set(ManualClock::start());
    let successor = builder.open_storage(Disk::holding(&disk.image()), &key()).unwrap();
    assert_eq!(successor.get("token").unwrap(), None);
    client.expect("SEALSTONE.FRESH => -FENCED\nGET a => -FENCED");
}

#[test]
fn reads_go_on_while_full_writes_a_long_read_and_a_sync_wait_for_the_anchor() {
    let anchored = Anchored::new();
    let served = &anchored.served;
    let mut writer = served.client();
    let keys = Vec::from_iter((0..20_000).map(|number| format!("k{number} 1")));
    writer.expect(&format!("MSET {} => +OK", keys.join(" ")));
    let mut blocked = served.blocked_client("BLPOP jobs 0");

    let end = anchored.send_until_swap(&mut writer, &["SET a 1", "SAVE"]);
    let mut large_writer = anchored.send(&format!("RPUSH jobs {}", "j".repeat(5 << 20)));
    let mut later_writer = anchored.send("LPOP jobs");
    let mut counter = anchored.send("DBSIZE");
    served.client().expect("GET settled => 1");

    end.send(Service::Up).unwrap();
    assert_eq!([writer.reply(), writer.reply(), large_writer.reply()], ["+OK", "+OK", ":1"]);
    assert!(blocked.reply().starts_with("[jobs jjj"), "the client that waited first comes first");
    assert_eq!(later_writer.reply(), "$-1");
    assert!([":20003", ":20004"].contains(&&*counter.reply()));
}

#[test]
fn a_failed_commit_that_takes_effect_later_wakes_a_blocked_client_without_another_write() {
    let anchored = Anchored::new();
    let mut client = anchored.served.client();
    anchored.send_until_swap(&mut client, &["RPUSH jobs job"]).send(Service::Down).unwrap();
    assert!(client.reply().starts_with("-INDETERMINATE"));
    let mut blocked = anchored.served.blocked_client("BLPOP jobs 0");

    anchored.gate.lock().unwrap().is_down = false;
    assert_eq!(blocked.reply(), "[jobs job]");
}

//! Clients that wait for a key.

use sealstone::{Db, MemoryStorage};
use sealstone_testkit::{eventually, key};

use crate::harness::{Served, pipeline};

#[test]
fn clients_are_served_in_the_order_in_which_they_blocked() {
    let served = Served::new();
    let mut first = served.blocked_client("BLPOP other jobs 0");
    let mut of_other_type = served.blocked_client("BZPOPMIN jobs 0");
    let mut second = served.blocked_client("BLMOVE jobs taken LEFT LEFT 0");
    let mut third = served.blocked_client("BRPOP taken 0");

    let mut client = served.client();
    client.expect("RPUSH jobs a b => :2\nEXISTS jobs taken => :0");
    assert_eq!([first.reply(), second.reply(), third.reply()], ["[jobs a]", "b", "[taken b]"]);
    client.expect("ZADD jobs 1 c => :1");
    assert_eq!(of_other_type.reply(), "[jobs c 1]");
}

#[test]
fn a_client_is_woken_only_by_what_a_transaction_leaves_in_its_database() {
    let served = Served::new();
    let mut blocked = served.blocked_client("BLPOP jobs 0");
    served.client().expect(
        "MULTI => +OK
         RPUSH jobs a => +QUEUED
         DEL jobs => +QUEUED
         EXEC => [:1 :1]
         SELECT 1 => +OK
         RPUSH jobs b => :1
         MOVE jobs 0 => :1",
    );
    assert_eq!(blocked.reply(), "[jobs b]");
}

#[test]
fn a_wait_ends_with_its_timeout_or_on_request_and_the_pipeline_goes_on() {
    let served = Served::new();
    let mut client = served.client();
    client.send(&pipeline(["BLPOP jobs 0.01", "CLIENT ID", "BLPOP jobs 0", "PING"]));
    assert_eq!([client.reply(), client.reply()], ["*-1", ":1"]);
    served.client().expect("CLIENT UNBLOCK 1 ERROR => :1");
    assert!(client.reply().starts_with("-UNBLOCKED"));
    assert_eq!(client.reply(), "+PONG");
}

#[test]
fn a_client_that_has_gone_takes_nothing() {
    let served = Served::new();
    drop(served.blocked_client("BLPOP jobs 0"));
    eventually(|| served.blocked_count() == 0);
    served.client().expect("RPUSH jobs a => :1\nLLEN jobs => :1");
}

#[test]
fn every_reader_of_a_stream_gets_a_new_entry_and_one_consumer_of_a_group() {
    let served = Served::new();
    let mut client = served.client();
    client.expect("XADD events 1 a 1 => 1-0\nXGROUP CREATE events group $ => +OK");
    let mut readers = [(); 2].map(|()| served.blocked_client("XREAD BLOCK 0 STREAMS events $"));
    let mut first = served.blocked_client("XREADGROUP GROUP group one BLOCK 0 STREAMS events >");
    let mut second = served.blocked_client("XREADGROUP GROUP group two BLOCK 0 STREAMS events >");

    client.expect("XADD events 2 b 2 => 2-0");
    for reader in readers.iter_mut().chain([&mut first]) {
        assert_eq!(reader.reply(), "[[events [[2-0 [b 2]]]]]");
    }
    client.expect("FLUSHDB => +OK");
    assert!(second.reply().starts_with("-NOGROUP"));
}

#[test]
fn on_a_replica_a_reader_is_woken_by_a_refresh_and_nobody_waits_to_write() {
    let storage = MemoryStorage::new();
    let writer = Served::of(Db::builder().open_storage(storage.clone(), &key()).unwrap());
    let served = Served::new();
    let mut popper = served.blocked_client("BLPOP jobs 0");
    let mut reader = served.blocked_client("XREAD BLOCK 0 STREAMS events $");

    served.server.follow(Db::builder().open_replica(storage, key()).unwrap());
    assert!(popper.reply().starts_with("-UNBLOCKED"));
    writer.client().expect("XADD events 1 a 1 => 1-0");
    popper.expect("BLPOP jobs 0 => -READONLY\nSEALSTONE.FRESH => +OK");
    assert_eq!(reader.reply(), "[[events [[1-0 [a 1]]]]]");
}

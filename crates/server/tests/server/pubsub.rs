//! Publishing, subscribing and keyspace notifications.

use std::time::Duration;

use sealstone::{Db, MemoryStorage};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::{eventually, key};

use crate::harness::Served;

#[test]
fn a_message_reaches_each_subscription_once() {
    let served = Served::new();
    let mut subscriber = served.client();
    subscriber.expect(
        "SUBSCRIBE news => [subscribe news :1]
         PSUBSCRIBE n* => [psubscribe n* :2]
         GET a => -ERR Can't execute 'get'
         PING => [pong ]",
    );

    let mut client = served.client();
    client.expect(
        "PUBLISH news hello => :2\nPUBLISH other hello => :0\nPUBSUB NUMSUB news => [news :1]",
    );
    assert_eq!(subscriber.reply(), "[message news hello]");
    assert_eq!(subscriber.reply(), "[pmessage n* news hello]");
    subscriber.expect("RESET => +RESET\nGET a => $-1\nSUBSCRIBE news => [subscribe news :1]");
    drop(subscriber);
    eventually(|| client.call("PUBSUB CHANNELS") == "[]");
}

#[test]
fn a_transaction_that_is_undone_publishes_nothing() {
    let served = Served::new();
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    served.client().expect(&format!(
        "MULTI => +OK
         PUBLISH news early => +QUEUED
         SET {} 1 => +QUEUED
         EXEC => -ERR a key of 70000 bytes is over the limit
         PUBLISH news late => :1",
        "k".repeat(70_000)
    ));
    assert_eq!(subscriber.reply(), "[message news late]");
}

#[test]
fn notifications_tell_of_writes_and_of_expiries_but_not_of_keys_that_were_saved_from_one() {
    let clock = ManualClock::default();
    let served = Served::of(
        Db::builder().clock(clock.clone()).open_storage(MemoryStorage::new(), &key()).unwrap(),
    );
    let mut subscriber = served.client();
    subscriber.expect("PSUBSCRIBE __key* => [psubscribe __key* :1]");
    let mut client = served.client();
    client.expect(
        "CONFIG SET notify-keyspace-events Exl => +OK
         SET deleted 1 EX 1 => +OK
         DEL deleted => :1
         SET replaced 1 EX 1 => +OK
         SET replaced 2 => +OK
         SET session 1 EX 2 => +OK
         RPUSH list a => :1
         EXPIRE list 3 => :1",
    );

    clock.advance(Duration::from_secs(3));
    for (event, name) in [("rpush", "list"), ("expired", "session"), ("expired", "list")] {
        assert_eq!(subscriber.reply(), format!("[pmessage __key* __keyevent@0__:{event} {name}]"));
    }
}

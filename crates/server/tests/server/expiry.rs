//! Deadlines from clients, from the library and from a default TTL, all by the store's time.

use std::time::Duration;

use sealstone::{Db, KeyspaceOptions, MemoryStorage};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::resp::request;
use sealstone_testkit::{eventually, key};

use crate::harness::{Served, pipeline};

const MINUTE: Duration = Duration::from_secs(60);

fn serve(clock: &ManualClock, default_ttl: Option<Duration>) -> Served {
    let options = KeyspaceOptions::new().default_ttl(default_ttl);
    let builder = Db::builder().clock(clock.clone()).default_keyspace(options);
    let db = builder.open_storage(MemoryStorage::new(), &key()).unwrap();
    Served::of(db)
}

#[test]
fn an_expired_entry_is_absent_for_every_command() {
    let clock = ManualClock::default();
    let served = serve(&clock, None);
    for key in ["a", "b", "c", "d"] {
        served.db.put_with_ttl(key, "7", MINUTE).unwrap();
    }
    let mut client = served.client();
    client.expect("EXISTS a b c d => :4");

    clock.advance(MINUTE);
    assert_eq!(client.call_for_bytes("GET a"), None);
    client.expect(
        "EXISTS a b c d => :0
         STRLEN a => :0
         SCAN 0 => [0 []]
         SEALSTONE.RANGE - + => []
         DEL a => :0
         INCR b => :1
         APPEND c xy => :2
         SET d 1 NX => +OK",
    );
    clock.advance(100 * MINUTE);
    client.expect("EXISTS a b c d => :3");
}

#[test]
fn incr_and_append_keep_a_deadline_and_set_replaces_it() {
    for default_ttl in [None, Some(10 * MINUTE)] {
        let clock = ManualClock::default();
        let served = serve(&clock, default_ttl);
        for key in ["incr", "append", "queued", "kept", "set", "mset", "xx"] {
            served.db.put_with_ttl(key, "7", MINUTE).unwrap();
        }

        served.client().expect(
            "INCR incr => :8
             APPEND append x => :2
             MULTI => +OK
             INCR queued => +QUEUED
             APPEND queued x => +QUEUED
             EXEC => [:8 :2]
             SET set 1 => +OK
             MSET mset 1 => +OK
             SET xx 1 XX => +OK
             INCR new => :1
             SET kept 1 KEEPTTL => +OK
             TTL incr => :60",
        );
        for key in ["incr", "append", "queued", "kept"] {
            assert_eq!(served.db.ttl(key).unwrap(), Some(MINUTE), "{key}");
        }
        for key in ["set", "mset", "xx", "new"] {
            assert_eq!(served.db.ttl(key).unwrap(), default_ttl, "{key}");
        }
    }
}

#[test]
fn exec_aborts_if_a_watched_entry_has_expired_or_has_another_deadline() {
    let clock = ManualClock::default();
    let served = serve(&clock, None);
    let mut client = served.client();
    let mut commits_after = |change: &dyn Fn()| {
        client.expect("WATCH a => +OK");
        change();
        client.expect("MULTI => +OK\nSET b 1 => +QUEUED");
        client.call("EXEC") == "[+OK]"
    };

    served.db.put_with_ttl("a", "1", 2 * MINUTE).unwrap();
    assert!(commits_after(&|| clock.advance(MINUTE)));
    assert!(!commits_after(&|| assert!(served.db.set_ttl("a", 2 * MINUTE).unwrap())));
    assert!(!commits_after(&|| clock.advance(2 * MINUTE)));
    assert!(commits_after(&|| clock.advance(MINUTE)));
}

#[test]
fn keys_of_every_type_expire_and_a_clock_that_goes_back_revives_none() {
    let clock = ManualClock::default();
    let served = serve(&clock, None);
    let mut client = served.client();
    client.expect(
        "SET string 1 EX 60 => +OK
         HSET hash a 1 => :1
         EXPIRE hash 30 => :1
         EXPIRE hash 10 GT => :0
         HSET hash b 2 => :1
         RPUSH old 1 => :1
         PEXPIRE old 60000 => :1
         RENAME old list => +OK
         TTL list => :60
         SADD kept 1 => :1
         EXPIRE kept 1 => :1
         PERSIST kept => :1
         ZADD far 1 a => :1
         EXPIRE far 9000000000000000 => :1
         EXPIRETIME far => :253402300800",
    );

    clock.advance(MINUTE);
    client.expect(
        "KEYS * => [far kept]\nHSET hash c 3 => :1\nHGETALL hash => [c 3]\nTTL hash => :-1",
    );
    clock.set(ManualClock::start());
    client.expect("KEYS * => [far hash kept]\nSMEMBERS kept => [1]");
}

#[test]
fn the_members_of_an_expired_collection_are_deleted_without_a_request() {
    let clock = ManualClock::default();
    let served = serve(&clock, None);
    let mut client = served.client();
    for number in 0..500 {
        client.expect(&format!("SELECT {} => +OK", number % 2 * 15));
        client.expect(&format!("SADD k{number} a b => :2\nEXPIRE k{number} 60 => :1"));
    }
    let count = |name| served.db.keyspace(name).unwrap().len().unwrap();
    // One more entry holds the last id.
    assert_eq!(count("sealstone.server.members"), 1001);

    clock.advance(MINUTE);
    eventually(|| count("sealstone.server.members") == 1);
    assert_eq!(count("sealstone.server.deadlines"), 0);
}

#[test]
fn a_key_that_is_written_again_before_the_sweep_is_not_said_to_expire() {
    let clock = ManualClock::default();
    let served = serve(&clock, None);
    served.server.set_keyspace_events("Ex").unwrap();
    let mut subscriber = served.client();
    subscriber.call("SUBSCRIBE __keyevent@0__:expired");
    let mut client = served.client();
    client.expect("SADD a 1 => :1\nSADD b 1 => :1\nEXPIRE a 60 => :1\nEXPIRE b 61 => :1");

    // The sweep may come first, and then rightly says that both have expired.
    clock.advance(2 * MINUTE);
    client.send(&pipeline(["SADD a 2", "PUBLISH __keyevent@0__:expired written", "WATCH a b"]));
    assert_eq!([client.reply(), client.reply(), client.reply()], [":1", ":1", "+OK"]);
    eventually(|| served.db.keyspace("sealstone.server.deadlines").unwrap().is_empty().unwrap());
    client.call("PUBLISH __keyevent@0__:expired end");
    let payloads = std::iter::repeat_with(|| subscriber.reply().rsplit(' ').next().unwrap().into());
    let payloads: Vec<String> = payloads.take_while(|payload| payload != "end]").collect();
    assert!(payloads == ["written]", "b]"] || payloads == ["a]", "b]", "written]"], "{payloads:?}");
    client.expect("MULTI => +OK\nSMEMBERS a => +QUEUED\nEXEC => [[2]]");
}

#[test]
fn the_time_goes_on_within_a_pipeline_that_takes_long() {
    let served = Served::with_limits(|limits| limits.script_time = Duration::from_millis(50));
    let mut client = served.client();
    let slow = request(["EVAL", "for i = 1, 1e12 do end", "0"]);
    client.send(&[pipeline(["SET lock 1 PX 20"]), slow, pipeline(["GET lock"])].concat());
    assert_eq!(client.reply(), "+OK");
    assert!(client.reply().contains("over its limit"));
    assert_eq!(client.reply(), "$-1");
}

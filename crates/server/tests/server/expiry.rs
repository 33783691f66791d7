//! Entries that the library has given deadlines, and a default keyspace with a default TTL.

use std::time::Duration;

use sealstone::{Db, KeyspaceOptions, MemoryStorage};
use sealstone_server::{Limits, Server};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::key;

use crate::harness::Served;

const MINUTE: Duration = Duration::from_secs(60);

fn serve(clock: &ManualClock, default_ttl: Option<Duration>) -> Served {
    let options = KeyspaceOptions::new().default_ttl(default_ttl);
    let builder = Db::builder().clock(clock.clone()).default_keyspace(options);
    let db = builder.open_storage(MemoryStorage::new(), &key()).unwrap();
    Served::start(Server::new(Limits::default(), None, None).unwrap(), db)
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
        for key in ["incr", "append", "queued", "set", "mset", "xx"] {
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
             SET incr 1 KEEPTTL => -ERR expiry is not supported
             TTL incr => -ERR unknown command",
        );
        for key in ["incr", "append", "queued"] {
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

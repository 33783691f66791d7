//! Hashes, lists, sets, sorted sets and streams. The service tests compare each command with Redis. These cover
//! what is particular to keeping them in a store.

use sealstone::{Db, MemoryStorage};
use sealstone_testkit::key;

use crate::harness::Served;

const ONE_OF_EACH: &str = "SET string 1 => +OK
    HSET hash b 1 a 2 => :2
    RPUSH list b a b => :3
    SADD set 10 9 => :2
    ZADD zset 2 a 1.5 b => :2
    XADD stream 1-1 a 1 => 1-1
    XGROUP CREATE stream group 0 => +OK
    XREADGROUP GROUP group me STREAMS stream > => [[stream [[1-1 [a 1]]]]]";

const READ_EACH: &str = "GET string => 1
    HGETALL hash => [b 1 a 2]
    LRANGE list 0 -1 => [b a b]
    SMEMBERS set => [9 10]
    ZRANGE zset 0 -1 WITHSCORES => [b 1.5 a 2]
    XRANGE stream - + => [[1-1 [a 1]]]
    XPENDING stream group => [:1 1-1 1-1 [[me 1]]]
    DBSIZE => :6";

#[test]
fn each_type_is_there_after_a_restart_and_only_in_its_database() {
    let storage = MemoryStorage::new();
    let open = || Served::of(Db::builder().open_storage(storage.clone(), &key()).unwrap());
    let served = open();
    for database in [0, 15] {
        served.client().expect(&format!("SELECT {database} => +OK\n{ONE_OF_EACH}"));
    }
    served.db.close().unwrap();

    let served = open();
    let mut client = served.client();
    client.expect(READ_EACH);
    client.expect("FLUSHDB => +OK\nDBSIZE => :0\nSELECT 1 => +OK\nDBSIZE => :0\nSELECT 15 => +OK");
    client.expect(READ_EACH);
}

#[test]
fn each_type_moves_to_another_database_whole() {
    let served = Served::new();
    let mut client = served.client();
    client.expect(ONE_OF_EACH);
    for name in ["string", "hash", "list", "set", "zset", "stream"] {
        client.expect(&format!("MOVE {name} 3 => :1"));
    }
    client.expect("DBSIZE => :0\nSELECT 3 => +OK");
    client.expect(READ_EACH);
}

#[test]
fn a_key_that_is_deleted_or_replaced_leaves_nothing_behind() {
    let served = Served::new();
    let mut client = served.client();
    client.expect(ONE_OF_EACH);
    client.expect(
        "EXPIRE set 100 => :1
         SET hash 1 => +OK
         RENAME string list => +OK
         SPOP set 5 => [9 10]
         ZREMRANGEBYRANK zset 0 -1 => :2
         DEL stream hash list => :3",
    );
    let count = |name| served.db.keyspace(name).unwrap().len().unwrap();
    assert_eq!(
        count("sealstone.server.records") + count("sealstone.server.deadlines") + count("default"),
        0
    );
    // It holds the last id.
    assert_eq!(count("sealstone.server.members"), 1);
}

#[test]
fn a_store_keeps_its_format_and_its_keyspaces_while_it_has_only_plain_strings() {
    let db = Db::builder().new_store_format(1).open_storage(MemoryStorage::new(), &key()).unwrap();
    let served = Served::of(db);
    let mut client = served.client();
    client.expect(
        "FLUSHALL => +OK\nMSET a 1 b 2 => +OK\nDEL b c => :1\nHGET b c => $-1\nLPOP b => $-1",
    );
    assert_eq!(served.db.keyspace_names().unwrap(), ["default"]);
    assert_eq!(served.db.format_version(), 1);

    client.expect("SADD b c => :1");
    assert_eq!(served.db.format_version(), 2);
    assert_eq!(Vec::from_iter(served.db.keys().map(Result::unwrap)), ["a"]);
}

#[test]
fn a_string_from_the_library_hides_a_collection_and_goes_with_it() {
    let served = Served::new();
    let mut client = served.client();
    client.expect("SADD a 1 => :1");
    served.db.put("a", "text").unwrap();
    client.expect(
        "TYPE a => +string\nSCARD a => -WRONGTYPE\nKEYS * => [a]\nDEL a => :1\nEXISTS a => :0",
    );
}

#[test]
fn a_record_that_the_server_did_not_write_is_an_error() {
    let served = Served::new();
    let mut client = served.client();
    client.expect("SADD a 1 => :1");
    served.db.keyspace("sealstone.server.records").unwrap().put("\0a", [3, 0]).unwrap();
    client.expect("SCARD a => -UNDECODABLE\nFLUSHDB => +OK\nSCARD a => :0");
}

#[test]
fn a_member_may_be_longer_than_a_key_of_the_store() {
    let served = Served::new();
    let long = "m".repeat(100_000);
    served.client().expect(&format!(
        "HSET hash {long}1 a {long}2 b => :2
         HGET hash {long}2 => b
         HKEYS hash => [{long}1 {long}2]
         ZADD zset 2 {long}1 1 {long}2 => :2
         ZRANK zset {long}1 => :1
         ZPOPMIN zset => [{long}2 1]
         ZSCORE zset {long}2 => $-1"
    ));
}

#[test]
fn random_members_and_keys_come_from_all_over() {
    let served = Served::new();
    let mut client = served.client();
    for number in 0..600 {
        client.expect(&format!("SADD set m{number} => :1\nSET key{number} 1 => +OK"));
    }
    for command in ["SRANDMEMBER set", "RANDOMKEY"] {
        let drawn =
            std::collections::HashSet::<_>::from_iter((0..1500).map(|_| client.call(command)));
        assert!(drawn.len() > 300, "{command}: {}", drawn.len());
    }

    let mut popped = std::collections::HashSet::new();
    for count in [1, 2, 5, 200, 1000] {
        popped.extend(
            client
                .call(&format!("SPOP set {count}"))
                .trim_matches(['[', ']'])
                .split(' ')
                .map(String::from),
        );
    }
    assert_eq!(popped.len(), 600);
}

//! Each type arrives exactly, and what cannot be copied is reported.

use sealstone_testkit::resp::Client;
use sealstone_testkit::services::RedisServer;
use serde_json::{Value, json};

use super::{assert_same, import_from, imported, repeat, run};
use crate::Scratch;

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn small_keys_arrive_with_their_databases_and_deadlines() {
    let redis = RedisServer::start("");
    let keys = "
        local key = i .. '\\0\\255\\r\\n'
        call('SET', 's' .. key, key:rep(i % 3))
        call('HSET', 'h' .. key, key, '', '', key)
        call('RPUSH', 'l' .. key, key, '', key)
        call('SADD', 'm' .. key, key, '', i)
        call('ZADD', 'z' .. key, i / 7, key, '-inf', '', 5e-324, 'tiny', 1.7976931348623157e308, 'huge')
        call('PEXPIREAT', ('shlmz'):sub(i % 5 + 1, i % 5 + 1) .. key, 4102444800000 + i)";
    repeat(&redis, 300, keys);
    run(&redis, "SELECT 15\nSET  empty-key\nSADD last a\nEXPIRE last 5000");

    // The store's default TTL must not reach the keys that have no deadline.
    let scratch = Scratch::new();
    scratch.ok("keyspace set data default --default-ttl 1h");
    assert_eq!(scratch.json(&import_from(&redis)), json!({ "imported": 1502, "left_out": 0 }));
    assert_same(&scratch, &redis);
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn large_keys_arrive_and_a_second_import_replaces_them() {
    let redis = RedisServer::start("");
    let members = "call('HSET', 'hash', i, -i) call('RPUSH', 'list', i % 100) call('SADD', 'set', i) \
                   call('ZADD', 'zset', 1 / i, i) call('APPEND', 'string', ('x'):rep(20))";
    repeat(&redis, 10_000, members);
    repeat(
        &redis,
        128,
        "call('RPUSH', 'one-full-page', i) call('RPUSH', 'wide', ('x'):rep(30000))",
    );
    run(&redis, "EXPIRE zset 5000\nEXPIRE list 5000\nEXPIRE string 5000");
    let scratch = Scratch::new();
    scratch.ok(&import_from(&redis));
    assert_same(&scratch, &redis);

    run(
        &redis,
        "HDEL hash 7\nPERSIST list\nRENAME set string\nSET set text\nRENAME wide zset\nSET wide 1",
    );
    scratch.ok(&import_from(&redis));
    assert_same(&scratch, &redis);
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn streams_arrive_with_their_groups_and_pending_entries() {
    let redis = RedisServer::start("");
    repeat(&redis, 1500, "call('XADD', 'events', i .. '-1', 'n', i, 'n', '\\0')");
    run(
        &redis,
        "XGROUP CREATE events new 0
         XGROUP CREATE events late $
         XGROUP CREATECONSUMER events late idle
         XREADGROUP GROUP new ann COUNT 1200 STREAMS events >
         XACK events new 2-1
         XCLAIM events new bob 0 5-1 IDLE 3600000 RETRYCOUNT 4
         XDEL events 1500-1
         EXPIRE events 5000
         XGROUP CREATE never-used readers $ MKSTREAM
         XADD emptied MAXLEN 0 7-7 a b
         XADD full 18446744073709551615-18446744073709551615 a b",
    );
    let scratch = Scratch::new();
    scratch.ok(&import_from(&redis));
    assert_same(&scratch, &redis);

    run(&redis, "XDEL events 1-1");
    let ran = scratch.feed(&import_from(&redis), b"");
    assert!(ran.code == 0 && ran.err.contains("lost 1 of their pending entries"), "{}", ran.err);

    let _server = scratch.serve("serve data --socket ours");
    let mut client = Client::connect(&scratch.path("ours"));
    assert!(client.call("XPENDING events new IDLE 3600000 - + 9").starts_with("[[5-1 bob"));
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn keys_that_cannot_be_copied_are_named_and_the_rest_arrive() {
    let redis = RedisServer::start("");
    run(
        &redis,
        "VADD vectors VALUES 1 1 a\nHSET fleeting a 1 b 2\nHEXPIRE fleeting 5000 FIELDS 1 b",
    );
    let long_key = "k".repeat(65_536);
    run(&redis, &format!("SET {long_key} 1\nSETRANGE oversized 268435456 x"));
    let scratch = Scratch::new();
    scratch.fails(&import_from(&redis), 2, "4 keys could not be copied");
    assert!(!scratch.path("data").exists());

    run(&redis, "HSET lasting a 1");
    let ran = scratch.feed(&format!("{} --json", import_from(&redis)), b"");
    assert_eq!(ran.code, 2);
    let lines: Vec<Value> =
        serde_json::Deserializer::from_slice(&ran.out).into_iter().map(Result::unwrap).collect();
    assert_eq!(lines[4], json!({ "imported": 1, "left_out": 4 }));
    for (key, reason) in [
        ("vectors", "its type is vectorset"),
        ("fleeting", "a field of the hash has a deadline"),
        (&long_key, "the key is over 65535 bytes"),
        ("oversized", "the value is over 256 MiB"),
    ] {
        assert!(
            lines.contains(&json!({ "database": 0, "key": key, "reason": reason })),
            "{reason}"
        );
    }
    assert_eq!(Vec::from_iter(imported(&scratch).into_keys()), [(0, "lasting".into())]);
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn a_url_can_choose_one_database_but_none_over_15() {
    let redis = RedisServer::start("--databases 20");
    run(&redis, "SET a 0\nSELECT 3\nSET a 3\nSELECT 16\nSET a 16");
    let scratch = Scratch::new();
    let import = import_from(&redis);
    scratch.fails(&import, 2, "database 16 cannot be copied");
    scratch.fails(&format!("{import}?db=17"), 2, "database 17 cannot be copied");
    assert!(!scratch.path("data").exists());

    scratch.ok(&format!("{import}?db=4"));
    assert!(imported(&scratch).is_empty());
    scratch.ok(&format!("{import}?db=3"));
    assert_eq!(Vec::from_iter(imported(&scratch).into_keys()), [(3, "a".into())]);
}

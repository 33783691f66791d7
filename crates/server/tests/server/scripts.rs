//! Scripts as part of the server. The crate `sealstone-lua` tests the language and the sandbox.

use std::time::Duration;

use sealstone_testkit::resp::{Client, request};

use crate::harness::Served;

fn eval(client: &mut Client, script: &str) -> String {
    client.send(&request(["EVAL", script, "1", "key", "argument"])).reply()
}

#[test]
fn a_script_reads_its_own_writes_and_is_one_commit() {
    let served = Served::new();
    let mut client = served.client();
    let script = "for n = 1, 100 do redis.call('zadd', KEYS[1], n, ARGV[1] .. n) end
        redis.call('select', 1)
        redis.call('set', KEYS[1], cjson.encode({1}))
        redis.call('select', 0)
        local popped = redis.call('zpopmax', KEYS[1])
        redis.call('select', 1)
        return {popped, redis.call('blpop', 'nothing', 0)}";
    assert_eq!(eval(&mut client, script), "[[argument100 100] $-1]");
    assert_eq!(served.server.status().commits, 1);
    client.expect("ZCARD key => :99\nSELECT 1 => +OK\nGET key => [1]");
}

#[test]
fn a_script_is_cached_by_its_hash() {
    let served = Served::new();
    let mut client = served.client();
    let hash = client.send(&request(["SCRIPT", "LOAD", "return redis.call('incr', 'n')"])).reply();
    client.expect(&format!(
        "EVALSHA {hash} 0 => :1
         EVALSHA_RO {hash} 0 => -ERR Write commands are not allowed from read-only scripts
         SCRIPT EXISTS {hash} 0 => [:1 :0]
         SCRIPT FLUSH => +OK
         EVALSHA {hash} 0 => -NOSCRIPT"
    ));
}

#[test]
fn an_error_keeps_the_earlier_writes_as_in_redis() {
    let served = Served::new();
    let mut client = served.client();
    assert!(
        eval(&mut client, "redis.call('set', KEYS[1], 1) redis.call('lpop', KEYS[1])")
            .starts_with("-WRONGTYPE")
    );
    client.expect("GET key => 1");
    for command in ["'multi'", "'subscribe', 'a'", "'eval', 'return 1', 0", "'sealstone.heartbeat'"]
    {
        assert!(
            eval(&mut client, &format!("redis.call({command})"))
                .contains("not allowed from script")
        );
    }
}

#[test]
fn a_script_over_a_limit_is_stopped_and_undone() {
    let served = Served::with_limits(|limits| {
        limits.script_time = Duration::from_millis(500);
        limits.script_bytes = 1 << 20;
        limits.message_bytes = 1 << 20;
    });
    let mut subscriber = served.client();
    subscriber.expect("SUBSCRIBE news => [subscribe news :1]");
    let mut client = served.client();
    for ending in [
        "while true do pcall(function() while true do end end) end",
        "local kept = {} for n = 1, 1e9 do kept[n] = 'text' .. n end",
        "while true do redis.call('publish', 'news', string.rep('x', 1e5)) end",
        "while true do redis.call('set', string.rep('k', 6e4), 1) end",
        "redis.pcall('set', string.rep('k', 1e5), 1)",
    ] {
        let script = format!(
            "redis.call('sadd', KEYS[1], 1) redis.call('publish', 'news', 'early') {ending}"
        );
        let reply = eval(&mut client, &script);
        assert!(
            reply.contains("limit") && reply.ends_with("nothing was written"),
            "{ending}: {reply}"
        );
        client.expect("EXISTS key => :0");
    }
    client.expect("PUBLISH news late => :1");
    assert_eq!(subscriber.reply(), "[message news late]");
}

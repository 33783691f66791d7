//! Commands on a large collection do little work, or do it off the event loop.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use sealstone::Db;
use sealstone_testkit::disk::Disk;
use sealstone_testkit::key;
use sealstone_testkit::resp::{Client, request};

use crate::harness::Served;

const LEN: usize = 30_000;

fn serve_without_cache(disk: &Disk) -> Served {
    Served::of(
        Db::builder()
            .cache_size(0)
            .background_threads(0)
            .open_storage(disk.clone(), &key())
            .unwrap(),
    )
}

/// `item` gives the arguments for the member of a number.
fn fill(client: &mut Client, command: &str, item: impl Fn(usize) -> String) {
    for start in (0..LEN).step_by(1000) {
        let items = Vec::from_iter((start..start + 1000).map(&item)).join(" ");
        assert!(client.call(&format!("{command} {items}")).starts_with(':'));
    }
}

#[test]
fn reading_changing_and_deleting_take_work_that_does_not_grow_with_the_collection() {
    let disk = Disk::new(0);
    let served = serve_without_cache(&disk);
    let mut client = served.client();
    fill(&mut client, "HSET hash", |number| format!("f{number} {number}"));
    fill(&mut client, "RPUSH list", |number| number.to_string());
    fill(&mut client, "SADD set", |number| format!("m{number}"));
    fill(&mut client, "ZADD zset", |number| format!("{} m{number}", number * 7919 % LEN));
    served.db.compact().unwrap();

    let total = Arc::new(AtomicUsize::new(0));
    let read_bytes = || total.load(SeqCst);
    disk.watch_reads({
        let total = total.clone();
        move |bytes| _ = total.fetch_add(bytes, SeqCst)
    });
    let committed_bytes = || served.db.stats().unwrap().writes.committed_bytes;
    let before = read_bytes();
    client.call("HKEYS hash");
    let reads_for_all = read_bytes() - before;

    for step in [
        "HLEN hash => :30000",
        "HINCRBY hash f20000 1 => :20001",
        "LINDEX list 15000 => 15000",
        "LRANGE list 20000 20001 => [20000 20001]",
        "LINSERT list BEFORE 2 new => :30001",
        "LREM list -1 29998 => :1",
        "LTRIM list 10000 -10000 => +OK",
        "SISMEMBER set m7 => :1",
        "ZRANGE zset 15000 15000 WITHSCORES => [m15000 15000]",
        "ZREVRANK zset m15000 => :14999",
        "ZCOUNT zset (100 25000 => :24900",
        "ZRANGE zset 0 +inf BYSCORE LIMIT 15000 1 => [m15000]",
        "ZINCRBY zset 0.5 m15000 => 15000.5",
        "ZPOPMIN zset => [m0 0]",
        "EXPIRE set 100 => :1",
        "RENAME set other => +OK",
        "SET other 1 => +OK",
        "DEL hash list zset => :3",
    ] {
        let reads_before = read_bytes();
        let bytes_before = committed_bytes();
        client.expect(step);
        assert!(read_bytes() - reads_before < reads_for_all / 4, "{step}: of {reads_for_all}");
        assert!(committed_bytes() - bytes_before < 500, "{step}");
    }
}

#[test]
fn other_clients_are_served_while_a_whole_collection_is_read_from_one_snapshot() {
    let disk = Disk::new(0);
    let served = serve_without_cache(&disk);
    let mut reader = served.client();
    fill(&mut reader, "SADD set", |number| format!("m{number}"));
    served.db.flush().unwrap();

    // The first read that is not the event loop's stops, until the other client is done.
    let (on_stop, stopped) = mpsc::channel();
    let (go_on, may_go_on) = mpsc::channel::<()>();
    let may_go_on = std::sync::Mutex::new(may_go_on);
    let has_stopped = Arc::new(AtomicBool::new(false));
    disk.watch_reads(move |_| {
        if thread::current().name() == Some("sealstone-read") && !has_stopped.swap(true, SeqCst) {
            on_stop.send(()).unwrap();
            may_go_on.lock().unwrap().recv().unwrap();
        }
    });

    reader.send(&[request(["SMEMBERS", "set"]), request(["SCARD", "set"])].concat());
    stopped.recv().unwrap();
    served.client().expect("DEL set => :1\nSADD set new => :1");
    go_on.send(()).unwrap();
    assert_eq!(reader.reply().split(' ').count(), LEN);
    assert_eq!(reader.reply(), ":1");
}

#[test]
fn a_pipeline_of_reads_that_are_each_short_enough_takes_turns_with_other_clients() {
    let served = Served::new();
    let mut client = served.client();
    client.call(&format!("RPUSH list {}", ["e"; 6000].join(" ")));
    served.db.put("large", vec![b'x'; 6 << 20]).unwrap();

    for words in [&["LPOS", "list", "absent"][..], &["STRLEN", "large"]] {
        let before = served.server.status().rounds;
        client.send(&request(words).repeat(40));
        for _ in 0..40 {
            client.reply();
        }
        assert!(served.server.status().rounds - before >= 19, "{words:?}");
    }
}

#[test]
fn a_long_read_of_a_stream_leaves_the_event_loop_and_one_of_many_empty_streams_blocks() {
    let disk = Disk::new(0);
    let served = serve_without_cache(&disk);
    let mut client = served.client();
    let script = "for i = 1, 12000 do redis.call('xadd', 'stream', '*', 'f', i) end";
    client.exchange(["EVAL", script, "0"]);
    served.db.flush().unwrap();

    let has_moved = Arc::new(AtomicBool::new(false));
    disk.watch_reads({
        let has_moved = has_moved.clone();
        move |_| _ = has_moved.fetch_or(thread::current().name() == Some("sealstone-read"), SeqCst)
    });
    assert!(client.call("XREAD BLOCK 0 STREAMS stream 0").ends_with("[f 12000]]]]]"));
    assert!(has_moved.load(SeqCst));

    let names = Vec::from_iter((0..6000).map(|number| format!("s{number}"))).join(" ");
    served.blocked_client(&format!("XREAD BLOCK 0 STREAMS {names} {}", ["+"; 6000].join(" ")));
}

//! Collections of ten million members: how long commands on them take, and how long other clients wait meanwhile.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use sealstone::Durability;
use sealstone_testkit::resp::Client;

use crate::redis::{Ours, STRING_CACHE_BYTES};

const LEN: usize = 10_000_000;
const MEMBERS_PER_COMMAND: usize = 1000;

struct Collection {
    add: &'static str,
    /// The arguments that add the member of a number.
    member: fn(usize) -> String,
    commands: &'static [&'static str],
}

const COLLECTIONS: [Collection; 4] = [
    Collection {
        add: "HSET",
        member: |number| format!("f{number} {number}"),
        commands: &[
            "HGET big f5000000",
            "HINCRBY big f5000000 1",
            "HSCAN big 0 COUNT 100",
            "HKEYS big",
        ],
    },
    Collection {
        add: "RPUSH",
        member: |number| number.to_string(),
        commands: &[
            "LRANGE big 5000000 5000099",
            "LPOP big",
            "LPOS big none",
            "LTRIM big 0 5000000",
        ],
    },
    Collection {
        add: "SADD",
        member: |number| format!("m{number}"),
        commands: &["SISMEMBER big m5000000", "SPOP big", "SRANDMEMBER big 100", "RENAME big big"],
    },
    Collection {
        add: "ZADD",
        member: |number| format!("{} m{number}", number * 7_368_787 % LEN),
        commands: &[
            "ZREVRANK big m5000000",
            "ZRANGE big 5000000 5000099",
            "ZCOUNT big 1000 9000000",
            "ZINCRBY big 1000 m7",
        ],
    },
];

pub fn measure() {
    println!("\n10,000,000 members\n{:32} {:>12} {:>22}", "", "time", "longest PING meanwhile");
    for collection in COLLECTIONS {
        let folder = tempfile::tempdir().unwrap();
        let ours = Ours::start(folder.path(), Durability::Os, STRING_CACHE_BYTES);
        let mut client = Client::connect(&ours.socket);

        beside_pings(&ours, &format!("{} of all", collection.add), || {
            for start in (0..LEN).step_by(MEMBERS_PER_COMMAND) {
                let members =
                    Vec::from_iter((start..start + MEMBERS_PER_COMMAND).map(collection.member));
                call(&mut client, &format!("{} big {}", collection.add, members.join(" ")));
            }
        });
        for command in collection.commands.iter().chain(&["DEL big"]) {
            beside_pings(&ours, command, || call(&mut client, command));
        }
    }
}

fn call(client: &mut Client, command: &str) {
    let reply = client.call(command);
    assert!(!reply.starts_with('-'), "{reply}");
}

/// Prints how long `work` takes, and the longest that another client waits meanwhile.
fn beside_pings(ours: &Ours, label: &str, work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    let mut pinger = Client::connect(&ours.socket);
    thread::scope(|scope| {
        let pings = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while longest.is_zero() || !is_done.load(Relaxed) {
                let began = Instant::now();
                call(&mut pinger, "PING");
                longest = longest.max(began.elapsed());
                thread::sleep(Duration::from_millis(1));
            }
            longest
        });
        let began = Instant::now();
        work();
        let time = began.elapsed();
        is_done.store(true, Relaxed);
        println!("{label:32} {time:12.1?} {:22.1?}", pings.join().unwrap());
    });
}

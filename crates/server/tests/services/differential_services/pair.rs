//! Runs steps against a new server and an emptied Redis, side by side.

use std::collections::BTreeSet;

use sealstone::{Db, MemoryStorage};
use sealstone_testkit::key;
use sealstone_testkit::resp::{Client, Frame, request};
use sealstone_testkit::services::RedisServer;

use super::compare::{self, Both, Difference};
use super::steps::{Check, PROTOCOLS, Step, check_of, name};
use super::words::Command;
use crate::harness::Served;

/// A connection to each server, which get the same commands.
struct Pair {
    clients: Both<Client>,
    /// The commands that the next `EXEC` will run.
    queued: Vec<Command>,
}

pub fn run(redis: &RedisServer, steps: &[Step]) -> Result<(), Difference> {
    let folder = tempfile::tempdir().unwrap();
    let db = Db::builder().open_storage(MemoryStorage::new(), &key()).unwrap();
    let served = Served::start(db, folder.path());
    redis.client().expect("FLUSHALL => +OK");
    let connect = |protocol| {
        let mut clients = Both { ours: Client::connect(&served.socket), redis: redis.client() };
        clients.each(|client| client.exchange(["HELLO", &format!("{protocol}")]));
        Pair { clients, queued: Vec::new() }
    };

    let mut pairs = PROTOCOLS.map(connect);
    for step in steps {
        match step {
            Step::Send { connection, commands } => pairs[*connection].send(commands)?,
            Step::FlushStore => served.db.flush().unwrap(),
            Step::CompactStore => served.db.compact().unwrap(),
        }
    }
    compare::contents(connect(2).clients.each(Client::contents))
}

impl Pair {
    fn send(&mut self, commands: &[Command]) -> Result<(), Difference> {
        match commands {
            [command] if check_of(command) == Check::WholeScan => self.scan(command),
            [command] if check_of(command) == Check::ValidChoice => self.choose(command),
            _ => self.pipeline(commands),
        }
    }

    fn pipeline(&mut self, commands: &[Command]) -> Result<(), Difference> {
        let bytes: Vec<u8> = commands.iter().flat_map(request).collect();
        self.clients.ours.send(&bytes);
        self.clients.redis.send(&bytes);

        for command in commands {
            let replies = self.clients.each(Client::frame);
            let name = name(command);
            if replies.redis.head == b"+QUEUED" {
                self.queued.push(command.clone());
            } else if name == "MULTI" && replies.redis.head == b"+OK" {
                self.queued.clear();
            }

            let has_run = name == "EXEC" && !replies.redis.items.is_empty();
            if !has_run || replies.ours.head != replies.redis.head {
                compare::replies(command, replies)?;
                continue;
            }
            assert_eq!(self.queued.len(), replies.redis.items.len());
            let items = replies.ours.items.into_iter().zip(replies.redis.items);
            for (queued, (ours, redis)) in self.queued.iter().zip(items) {
                compare::replies(queued, Both { ours, redis })?;
            }
        }
        Ok(())
    }

    fn scan(&mut self, command: &Command) -> Result<(), Difference> {
        compare::replies(command, self.clients.each(|client| whole_scan(client, command.clone())))
    }

    /// Both replies must have the same shape, and Redis must have all that the server chose.
    fn choose(&mut self, command: &Command) -> Result<(), Difference> {
        let mut replies = self.clients.each(|client| client.exchange(command));
        let shapes = replies.each(|reply| shape(reply));
        if shapes.ours == shapes.redis && self.could_redis_choose(command, &replies) {
            return Ok(());
        }
        Err(Difference::between(command, &replies))
    }

    /// After `SPOP`, it also makes Redis's set lose the same members as the server's.
    fn could_redis_choose(&mut self, command: &Command, replies: &Both<Frame>) -> bool {
        let ours = leaves(&replies.ours);
        let theirs = leaves(&replies.redis);
        let width = if command.len() == 4 { 2 } else { 1 };
        let choices: BTreeSet<_> = ours.chunks(width).collect();
        let may_repeat = command.get(2).is_some_and(|count| count.starts_with(b"-"));
        if !may_repeat && choices.len() * width != ours.len() {
            return false;
        }
        if choices == theirs.chunks(width).collect() {
            return true;
        }

        let redis = &mut self.clients.redis;
        let name = name(command);
        if name == "SPOP" {
            for member in theirs {
                redis.exchange([&b"SADD"[..], &command[1], &member.body]);
            }
        }
        choices.iter().all(|choice| {
            let member = &*choice[0].body;
            let reply = match &*name {
                "RANDOMKEY" => redis.exchange([b"EXISTS", member]),
                "SPOP" => redis.exchange([b"SREM", &*command[1], member]),
                "SRANDMEMBER" => redis.exchange([b"SISMEMBER", &*command[1], member]),
                "HRANDFIELD" => redis.exchange([b"HGET", &*command[1], member]),
                _ => redis.exchange([b"ZSCORE", &*command[1], member]),
            };
            match choice {
                [_, value] => **value == reply,
                _ => !matches!(&*reply.head, b":0" | b"$-1" | b"_"),
            }
        })
    }
}

/// The distinct items of all pages in order, or the reply that refused the scan.
fn whole_scan(client: &mut Client, mut command: Command) -> Frame {
    let name = name(&command);
    let width = if matches!(&*name, "HSCAN" | "ZSCAN") { 2 } else { 1 };
    let mut found = BTreeSet::new();
    loop {
        let reply = client.exchange(&command);
        let [cursor, page] = &*reply.items else { return reply };
        found.extend(page.items.chunks(width).map(Vec::from));
        if cursor.body == b"0" {
            return Frame { items: found.into_iter().flatten().collect(), ..reply };
        }
        command[if name == "SCAN" { 1 } else { 2 }] = cursor.body.clone();
    }
}

fn is_leaf(frame: &Frame) -> bool {
    matches!(frame.head[0], b'$' | b',') && frame.head != b"$-1"
}

/// The strings and doubles in a reply.
fn leaves(frame: &Frame) -> Vec<&Frame> {
    if is_leaf(frame) { vec![frame] } else { frame.items.iter().flat_map(leaves).collect() }
}

/// The reply with only the types of its strings and doubles.
fn shape(frame: &Frame) -> Frame {
    let head = if is_leaf(frame) { &frame.head[..1] } else { &frame.head };
    Frame { head: head.into(), body: Vec::new(), items: frame.items.iter().map(shape).collect() }
}

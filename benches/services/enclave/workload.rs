//! The requests, and one thread that sends them over several connections and checks each reply.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use super::servers::Server;

const KEY_BYTES: usize = 16;
const VALUE_BYTES: usize = 1008;
pub const ENTRY_BYTES: usize = KEY_BYTES + VALUE_BYTES;
/// The keys that differ only in their last two digits.
const SCAN_ENTRIES: u64 = 100;
/// A prime, so that its multiples visit each entry once.
const STRIDE: u64 = 1_000_000_007;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Sets each key once, in no order.
    Load,
    /// Gets random keys, and sets the rest.
    Reads { percent: u8 },
    /// Lists 100 neighbouring keys with `SCAN`, and reads them with `MGET`. Each entry counts as an operation.
    Scan,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub kind: Kind,
    pub connections: usize,
    /// How many requests, or scans, each connection has under way.
    pub pipeline: u64,
}

#[derive(Clone, Copy)]
pub enum Limit {
    Operations(u64),
    Time(Duration),
}

pub struct Outcome {
    pub operations: u64,
    pub rate: f64,
}

/// Requests, with the very bytes that must come back.
#[derive(Default)]
struct Batch {
    requests: Vec<u8>,
    replies: Vec<u8>,
}

impl Workload {
    pub fn run(
        self,
        server: &Server,
        entry_count: u64,
        limit: Limit,
        rng: &mut fastrand::Rng,
    ) -> Outcome {
        let connect = |_| (server.connect(), Batch::default());
        let mut connections = VecDeque::from_iter((0..self.connections).map(connect));
        let mut received = Vec::new();
        let mut operations = 0;

        let began = Instant::now();
        while let Some((mut stream, mut batch)) = connections.pop_front() {
            received.resize(batch.replies.len(), 0);
            stream.read_exact(&mut received).unwrap();
            assert!(received == batch.replies, "{}", received.escape_ascii());

            let is_done = match limit {
                Limit::Operations(count) => operations >= count,
                Limit::Time(time) => began.elapsed() >= time,
            };
            if is_done {
                continue;
            }
            batch.requests.clear();
            batch.replies.clear();
            for _ in 0..self.pipeline {
                operations += self.add_operation(&mut batch, operations, entry_count, rng);
            }
            stream.write_all(&batch.requests).unwrap();
            connections.push_back((stream, batch));
        }
        Outcome { operations, rate: operations as f64 / began.elapsed().as_secs_f64() }
    }

    /// Returns how many operations that counts for.
    fn add_operation(
        self,
        batch: &mut Batch,
        index: u64,
        entry_count: u64,
        rng: &mut fastrand::Rng,
    ) -> u64 {
        match self.kind {
            Kind::Load => batch.set(index * STRIDE % entry_count),
            Kind::Reads { percent } if rng.u8(..100) < percent => batch.get(rng.u64(..entry_count)),
            Kind::Reads { .. } => batch.set(rng.u64(..entry_count)),
            Kind::Scan => {
                batch.scan(rng.u64(..entry_count / SCAN_ENTRIES) * SCAN_ENTRIES);
                return SCAN_ENTRIES;
            }
        }
        1
    }
}

impl Batch {
    fn set(&mut self, number: u64) {
        self.requests.extend(b"*3\r\n$3\r\nSET\r\n");
        push_key(&mut self.requests, number);
        push_value(&mut self.requests, number);
        self.replies.extend(b"+OK\r\n");
    }

    fn get(&mut self, number: u64) {
        self.requests.extend(b"*2\r\n$3\r\nGET\r\n");
        push_key(&mut self.requests, number);
        push_value(&mut self.replies, number);
    }

    fn scan(&mut self, first: u64) {
        let numbers = first..first + SCAN_ENTRIES;
        write!(self.requests, "SCAN 0 MATCH {:014}* COUNT 200\r\n", first / SCAN_ENTRIES).unwrap();
        write!(self.replies, "*2\r\n$1\r\n0\r\n*{SCAN_ENTRIES}\r\n").unwrap();
        for number in numbers.clone() {
            push_key(&mut self.replies, number);
        }

        write!(self.requests, "*{}\r\n$4\r\nMGET\r\n", SCAN_ENTRIES + 1).unwrap();
        write!(self.replies, "*{SCAN_ENTRIES}\r\n").unwrap();
        for number in numbers {
            push_key(&mut self.requests, number);
            push_value(&mut self.replies, number);
        }
    }
}

fn push_key(output: &mut Vec<u8>, number: u64) {
    write!(output, "${KEY_BYTES}\r\n{number:0KEY_BYTES$}\r\n").unwrap();
}

fn push_value(output: &mut Vec<u8>, number: u64) {
    write!(output, "${VALUE_BYTES}\r\n").unwrap();
    let end = output.len() + VALUE_BYTES;
    output.extend(number.to_le_bytes());
    output.resize(end, b'v');
    output.extend(b"\r\n");
}

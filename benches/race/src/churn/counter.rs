//! Many threads that increment one key, beside the same threads putting it.

use std::fmt;
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::results::{Results, write_table};
use super::{Options, Trial};
use crate::engines::{Contender, Durability, Engine, Setup, decode_count};
use crate::rounds::Turn;

const THREADS: usize = 64;
const KEY: &[u8] = b"the-only-counter";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Counter {
    durability: Durability,
    time: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    increments_per_second: f64,
    puts_per_second: f64,
    /// The first read after the increments, which pays for any adding that they put off.
    read_seconds: f64,
}

/// What one thread has done.
#[derive(Default)]
struct Client {
    index: usize,
    writes: i64,
    /// The total of the sums that its increments returned, if they returned any.
    total_of_sums: Option<i128>,
}

impl Client {
    /// What the latest put wrote. No other put writes the same.
    fn stamp(&self) -> i64 {
        self.writes * THREADS as i64 + self.index as i64
    }
}

/// What all threads have done.
struct Burst {
    clients: Vec<Client>,
    elapsed: Duration,
}

impl Burst {
    fn writes(&self) -> i64 {
        self.clients.iter().map(|client| client.writes).sum()
    }

    fn writes_per_second(&self) -> f64 {
        self.writes() as f64 / self.elapsed.as_secs_f64()
    }
}

impl Counter {
    pub fn cases(options: &Options) -> Vec<Self> {
        [Durability::Buffered, Durability::Os, Durability::Disk, Durability::Anchored]
            .map(|durability| Self { durability, time: options.counter_time })
            .into()
    }

    fn open(&self, turn: &Turn, name: &str) -> Result<Box<dyn Engine>> {
        let setup = Setup { durability: self.durability, has_counters: true, ..Setup::default() };
        turn.contender.open(&turn.folder.join(name), setup)
    }

    fn time_puts(&self, turn: &Turn) -> Result<f64> {
        let engine = self.open(turn, "puts")?;
        let puts = self.burst(|client| engine.put(KEY, &client.stamp().to_be_bytes()))?;
        let stamp = read(&*engine)?;
        let is_a_last_put = puts.clients.iter().any(|client| client.stamp() == stamp);
        ensure!(is_a_last_put, "the key holds no thread's last put");
        Ok(puts.writes_per_second())
    }

    /// Has every thread call `write` at least once, and then until the time is over.
    fn burst(&self, write: impl Fn(&mut Client) -> Result<()> + Sync) -> Result<Burst> {
        let barrier = Barrier::new(THREADS);
        // One clock for all, since most threads first get a core long after the barrier.
        let start = OnceLock::new();
        let serve = |index| -> Result<Client> {
            let mut client = Client { index, ..Client::default() };
            barrier.wait();
            let start = start.get_or_init(Instant::now);
            while client.writes == 0 || start.elapsed() < self.time {
                client.writes += 1;
                write(&mut client)?;
            }
            Ok(client)
        };
        let clients = std::thread::scope(|scope| {
            let spawn = |index| scope.spawn(move || serve(index));
            let threads: Vec<_> = (0..THREADS).map(spawn).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a client panicked"))
                .collect::<Result<_>>()
        })?;
        Ok(Burst { clients, elapsed: start.get().expect("a client has started").elapsed() })
    }
}

impl Trial for Counter {
    type Outcome = Outcome;

    fn admits(&self, contender: Contender) -> bool {
        match contender {
            Contender::SealstoneBuffered => self.durability == Durability::Buffered,
            _ => !contender.is_peer() || self.durability != Durability::Anchored,
        }
    }

    fn run(&self, turn: &Turn) -> Result<Outcome> {
        let puts_per_second = self.time_puts(turn)?;
        // Its unwritten pages would otherwise slow the next store.
        std::fs::remove_dir_all(turn.folder.join("puts"))?;

        let engine = self.open(turn, "increments")?;
        let increments = self.burst(|client| {
            if let Some(sum) = engine.increment(KEY)? {
                *client.total_of_sums.get_or_insert(0) += i128::from(sum);
            }
            Ok(())
        })?;
        let start = Instant::now();
        let count = read(&*engine)?;
        let read_seconds = start.elapsed().as_secs_f64();
        check_increments(&increments, count)?;
        let increments_per_second = increments.writes_per_second();
        Ok(Outcome { increments_per_second, puts_per_second, read_seconds })
    }
}

fn read(engine: &dyn Engine) -> Result<i64> {
    let mut count = None;
    engine.get(KEY, &mut |value| count = decode_count(value))?;
    count.context("the counter is missing or malformed")
}

fn check_increments(increments: &Burst, count: i64) -> Result<()> {
    let writes = increments.writes();
    ensure!(count == writes, "the counter is {count} after {writes} increments");

    // Each sum from 1 to the count should have been returned once.
    let expected = i128::from(count) * i128::from(count + 1) / 2;
    let total: Option<i128> = increments.clients.iter().map(|client| client.total_of_sums).sum();
    ensure!(total.is_none_or(|total| total == expected), "an increment returned a wrong sum");
    Ok(())
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} commits", self.durability)
    }
}

pub fn report(cases: &[Results<Counter>], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut increments = Vec::new();
    let mut puts = Vec::new();
    let mut ratios = Vec::new();
    let mut reads = Vec::new();
    for case in cases {
        let title = case.trial.to_string();
        increments.push(case.medians_with_spread(&title, |o| o.increments_per_second / 1e3));
        puts.push(case.medians_with_spread(&title, |o| o.puts_per_second / 1e3));
        ratios.push(case.medians(&title, |o| o.increments_per_second / o.puts_per_second));
        reads.push(case.medians(&title, |o| o.read_seconds * 1e3));
    }
    writeln!(f, "\n## Hot counter, {THREADS} client threads")?;
    write_table(f, "thousand increments/s", &increments)?;
    write_table(f, "thousand puts/s", &puts)?;
    write_table(f, "increments over puts", &ratios)?;
    write_table(f, "first read afterwards, ms", &reads)?;
    writeln!(
        f,
        "\nRocksDB's increment is a merge, which returns no sum and leaves the adding to later \
         reads. The peers have no anchors."
    )
}

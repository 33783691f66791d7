//! A mix that deletes two thirds of a loaded store, with every answer checked against a model.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::results::{Results, write_table};
use super::{Options, Trial};
use crate::data::{Key, Shape, Values, key};
use crate::engines::{Engine, Setup};
use crate::process;
use crate::rounds::Turn;
use crate::space::Space;

/// Every delete hits a live entry, and a put may revive one. This many operations leave about 34%
/// of the entries. Some 3.5 would leave none.
const OPERATIONS_PER_ENTRY: u64 = 2;
const SCAN_ENTRIES: usize = 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DeleteHeavy {
    shape: Shape,
    idle: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    operations_per_second: f64,
    /// The keys and values that are left.
    live_bytes: u64,
    space_at_end: Space,
    space_at_rest: Space,
    seconds_to_rest: f64,
}

#[derive(Clone, Copy)]
struct Entry {
    number: u64,
    version: u32,
    is_live: bool,
}

/// An engine, and what it should hold.
struct Store {
    engine: Box<dyn Engine>,
    /// In key order, so that the answer to a scan needs no search.
    entries: Vec<Entry>,
    values: Values,
    buffer: Vec<u8>,
}

impl Store {
    fn load(engine: Box<dyn Engine>, shape: Shape) -> Result<Self> {
        let values = Values::new(shape.value_bytes);
        let mut buffer = Vec::new();
        let mut entries = Vec::new();
        for number in 0..shape.entries {
            values.write(number, 0, &mut buffer);
            engine.put(&key(number), &buffer)?;
            entries.push(Entry { number, version: 0, is_live: true });
        }
        entries.sort_unstable_by_key(|entry| key(entry.number));
        Ok(Self { engine, entries, values, buffer })
    }

    fn step(&mut self, rng: &mut Rng) -> Result<()> {
        let place = rng.usize(..self.entries.len());
        match rng.u8(..100) {
            0..40 => self.delete_a_live_entry(rng),
            40..60 => self.put(place),
            60..90 => self.read(place),
            _ => self.scan(place, SCAN_ENTRIES),
        }
    }

    fn delete_a_live_entry(&mut self, rng: &mut Rng) -> Result<()> {
        loop {
            let place = rng.usize(..self.entries.len());
            let entry = &mut self.entries[place];
            if entry.is_live {
                entry.is_live = false;
                return self.engine.delete(&key(entry.number));
            }
        }
    }

    fn put(&mut self, place: usize) -> Result<()> {
        let entry = &mut self.entries[place];
        entry.version += 1;
        entry.is_live = true;
        self.values.write(entry.number, entry.version.into(), &mut self.buffer);
        self.engine.put(&key(entry.number), &self.buffer)
    }

    fn read(&self, place: usize) -> Result<()> {
        let entry = &self.entries[place];
        let mut is_right = !entry.is_live;
        self.engine.get(&key(entry.number), &mut |value| {
            is_right = entry.is_live && self.is_value_of(entry, value);
        })?;
        ensure!(is_right, "a read of entry {} is wrong", entry.number);
        Ok(())
    }

    fn scan(&self, place: usize, count: usize) -> Result<()> {
        let from = self.entries[place].number;
        let mut expected = self.entries[place..].iter().filter(|entry| entry.is_live).take(count);
        let mut is_right = true;
        self.engine.scan(&key(from), count, &mut |found_key, value| {
            is_right &= expected.next().is_some_and(|entry| {
                found_key == key(entry.number) && self.is_value_of(entry, value)
            });
        })?;
        ensure!(is_right && expected.next().is_none(), "a scan from entry {from} is wrong");
        Ok(())
    }

    fn is_value_of(&self, entry: &Entry, value: &[u8]) -> bool {
        self.values.is_version(entry.number, entry.version.into(), value)
    }
}

impl DeleteHeavy {
    pub fn cases(options: &Options, shapes: &[Shape]) -> Vec<Self> {
        shapes.iter().map(|&shape| Self { shape, idle: options.idle }).collect()
    }
}

impl Trial for DeleteHeavy {
    type Outcome = Outcome;

    fn run(&self, turn: &Turn) -> Result<Outcome> {
        let engine = turn.contender.open(&turn.folder, Setup::default())?;
        let mut store = Store::load(engine, self.shape)?;
        process::wait_until_quiet_for(self.idle)?;
        process::warm_page_cache(&turn.folder)?;

        let operations = self.shape.entries * OPERATIONS_PER_ENTRY;
        let mut rng = Rng::with_seed(turn.seed);
        let start = Instant::now();
        for _ in 0..operations {
            store.step(&mut rng)?;
        }
        let operations_per_second = operations as f64 / start.elapsed().as_secs_f64();
        let space_at_end = Space::of(&turn.folder)?;
        let seconds_to_rest = process::wait_until_quiet_for(self.idle)?.as_secs_f64();
        let space_at_rest = Space::of(&turn.folder)?;

        // This comes last, because a scan over dead entries can itself bring on a compaction.
        store.scan(0, usize::MAX)?;
        let live_entries = store.entries.iter().filter(|entry| entry.is_live).count();
        let live_bytes = (live_entries * (size_of::<Key>() + self.shape.value_bytes)) as u64;
        Ok(Outcome {
            operations_per_second,
            live_bytes,
            space_at_end,
            space_at_rest,
            seconds_to_rest,
        })
    }
}

impl fmt::Display for DeleteHeavy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Delete-heavy mix, {}", self.shape)
    }
}

pub fn report(results: &Results<DeleteHeavy>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let rows = [
        results.medians_with_spread("thousand op/s", |o| o.operations_per_second / 1e3),
        results.medians("live data, MiB", |o| mib(o.live_bytes)),
        results.medians("space at the end, MiB", |o| mib(o.space_at_end.total_bytes)),
        results.medians("space at rest, MiB", |o| mib(o.space_at_rest.total_bytes)),
        results.medians("the same without logs", |o| mib(o.space_at_rest.bytes_without_logs())),
        results.medians("time to come to rest, s", |o| o.seconds_to_rest),
    ];
    writeln!(f, "\n## {}", results.trial)?;
    write_table(f, "1 client thread", &rows)?;
    writeln!(f, "\nA store is at rest once it has written nothing for {:?}.", results.trial.idle)
}

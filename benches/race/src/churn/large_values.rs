//! Overwrites of large values, which show what an engine pays to keep its garbage in bounds.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::results::{Results, write_table};
use super::{Options, Trial};
use crate::data::{Key, Values, key};
use crate::engines::{Engine, Setup};
use crate::process;
use crate::rounds::Turn;
use crate::space::Space;

const VALUE_BYTES: usize = 16 << 10;
const ENTRY_BYTES: u64 = (size_of::<Key>() + VALUE_BYTES) as u64;
const VALUES_PER_MIB: u64 = (1 << 20) / VALUE_BYTES as u64;
const READS_PER_ENTRY: u64 = 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LargeValues {
    entries: u64,
    overwrites: u64,
    idle: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    overwritten_bytes_per_second: f64,
    /// From the first overwrite until the store is at rest, with the log.
    write_amplification: f64,
    space_at_end: Space,
    space_at_rest: Space,
    seconds_to_rest: f64,
    reads_per_second: f64,
}

/// An engine, and what it should hold.
struct Store {
    engine: Box<dyn Engine>,
    /// By entry number.
    versions: Vec<u64>,
    values: Values,
    buffer: Vec<u8>,
}

impl Store {
    fn put(&mut self, number: u64) -> Result<()> {
        let version = &mut self.versions[number as usize];
        *version += 1;
        self.values.write(number, *version, &mut self.buffer);
        self.engine.put(&key(number), &self.buffer)
    }

    fn read(&self, number: u64) -> Result<()> {
        let version = self.versions[number as usize];
        let mut is_right = false;
        self.engine.get(&key(number), &mut |value| {
            is_right = self.values.is_version(number, version, value);
        })?;
        ensure!(is_right, "entry {number} is missing, stale or wrong");
        Ok(())
    }
}

impl LargeValues {
    pub fn new(options: &Options) -> Self {
        Self {
            entries: u64::from(options.large_live) * VALUES_PER_MIB,
            overwrites: u64::from(options.large_overwrite) * VALUES_PER_MIB,
            idle: options.idle,
        }
    }

    fn load(&self, turn: &Turn) -> Result<Store> {
        let setup = Setup { has_large_values: true, ..Setup::default() };
        let mut store = Store {
            engine: turn.contender.open(&turn.folder, setup)?,
            versions: vec![0; self.entries as usize],
            values: Values::new(VALUE_BYTES),
            buffer: Vec::new(),
        };
        (0..self.entries).try_for_each(|number| store.put(number))?;
        process::wait_until_quiet_for(self.idle)?;
        Ok(store)
    }

    /// Visits `count` random entries, and returns how many that was a second.
    fn rate(
        &self,
        count: u64,
        rng: &mut Rng,
        mut visit: impl FnMut(u64) -> Result<()>,
    ) -> Result<f64> {
        let start = Instant::now();
        for _ in 0..count {
            visit(rng.u64(..self.entries))?;
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    }
}

impl Trial for LargeValues {
    type Outcome = Outcome;

    fn run(&self, turn: &Turn) -> Result<Outcome> {
        let mut store = self.load(turn)?;
        let mut rng = Rng::with_seed(turn.seed);
        process::warm_page_cache(&turn.folder)?;

        let written_before = process::written_bytes()?;
        let puts_per_second = self.rate(self.overwrites, &mut rng, |number| store.put(number))?;
        let space_at_end = Space::of(&turn.folder)?;
        let seconds_to_rest = process::wait_until_quiet_for(self.idle)?.as_secs_f64();
        let written_bytes = process::written_bytes()? - written_before;
        let space_at_rest = Space::of(&turn.folder)?;

        process::warm_page_cache(&turn.folder)?;
        let reads = self.entries * READS_PER_ENTRY;
        let reads_per_second = self.rate(reads, &mut rng, |number| store.read(number))?;
        // The random reads miss some entries.
        (0..self.entries).try_for_each(|number| store.read(number))?;

        Ok(Outcome {
            overwritten_bytes_per_second: puts_per_second * ENTRY_BYTES as f64,
            write_amplification: written_bytes as f64 / (self.overwrites * ENTRY_BYTES) as f64,
            space_at_end,
            space_at_rest,
            seconds_to_rest,
            reads_per_second,
        })
    }
}

impl fmt::Display for LargeValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let live_mib = self.entries / VALUES_PER_MIB;
        let overwritten_mib = self.overwrites / VALUES_PER_MIB;
        write!(f, "Large values, {live_mib} MiB live, {overwritten_mib} MiB overwritten")
    }
}

pub fn report(results: &Results<LargeValues>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let over_live = |bytes: u64| bytes as f64 / (results.trial.entries * ENTRY_BYTES) as f64;
    let rows = [
        results.medians_with_spread("overwrite, MB/s", |o| o.overwritten_bytes_per_second / 1e6),
        results.medians("bytes written per byte overwritten", |o| o.write_amplification),
        results
            .medians("space over live data, at the end", |o| over_live(o.space_at_end.total_bytes)),
        results
            .medians("space over live data, at rest", |o| over_live(o.space_at_rest.total_bytes)),
        results
            .medians("the same without logs", |o| over_live(o.space_at_rest.bytes_without_logs())),
        results.medians("time to come to rest, s", |o| o.seconds_to_rest),
        results.medians_with_spread("thousand random reads/s", |o| o.reads_per_second / 1e3),
    ];
    writeln!(f, "\n## {}", results.trial)?;
    write_table(f, "1 client thread", &rows)?;
    writeln!(
        f,
        "\nThe peers keep the values in blob files, and collect their garbage. A store is at rest \
         once it has written nothing for {:?}.",
        results.trial.idle
    )
}

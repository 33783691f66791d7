//! One run of one engine: a new store, and each workload once.

use std::path::PathBuf;
use std::sync::Barrier;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::data::{Key, Shape, Values, key};
use crate::engines::{Contender, Engine, Setup};
use crate::process;
use crate::workload::{Client, Step, Workload, Zipf};

#[derive(Serialize, Deserialize)]
pub struct EngineRun {
    pub contender: Contender,
    pub shape: Shape,
    pub threads: usize,
    pub operations: u64,
    /// Empty for all.
    pub workloads: Vec<Workload>,
    pub seed: u64,
    pub folder: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub timings: Vec<Timing>,
    /// Bytes written for each byte of keys and values, once the fill's background work has ended.
    pub write_amplification: f64,
    /// After a full compaction, without logs.
    pub space_bytes: u64,
    pub peak_memory_bytes: u64,
    /// What the workloads had to read from the disk, although the page cache was warmed.
    pub fetched_bytes: u64,
    /// Opening the cleanly closed store, and one read.
    pub reopen_seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub workload: Workload,
    pub operations_per_second: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    pub p999_micros: f64,
}

/// What one client thread has measured.
struct ClientTimes {
    start: Instant,
    end: Instant,
    latencies: Histogram<u64>,
}

impl EngineRun {
    pub fn run(&self) -> Result<Outcome> {
        let values = Values::new(self.shape.value_bytes);
        let zipf = Zipf::new(self.shape.entries);
        let engine = self.contender.open(&self.folder, Setup::default())?;
        let mut outcome = Outcome::default();
        for &workload in Workload::value_variants() {
            let is_fill = workload == Workload::Fillrandom;
            if is_fill || self.workloads.is_empty() || self.workloads.contains(&workload) {
                process::warm_page_cache(&self.folder)?;
                let fetched_before = process::fetched_bytes()?;
                outcome.timings.push(self.time(&*engine, workload, &values, &zipf)?);
                outcome.fetched_bytes += process::fetched_bytes()? - fetched_before;
                process::wait_until_quiet()?;
            }
            if is_fill {
                let data_bytes =
                    self.shape.entries * (size_of::<Key>() + self.shape.value_bytes) as u64;
                outcome.write_amplification = process::written_bytes()? as f64 / data_bytes as f64;
            } else if workload == Workload::ReadUncompacted {
                engine.compact()?;
                process::wait_until_quiet()?;
                outcome.space_bytes = engine.table_bytes()?;
            }
        }
        drop(engine);
        outcome.peak_memory_bytes = process::peak_memory_bytes()?;

        let start = Instant::now();
        let engine = self.contender.open(&self.folder, Setup::default())?;
        perform(&*engine, &values, Step::Read(0), 0, &mut Vec::new())?;
        outcome.reopen_seconds = start.elapsed().as_secs_f64();
        Ok(outcome)
    }

    fn time(
        &self,
        engine: &dyn Engine,
        workload: Workload,
        values: &Values,
        zipf: &Zipf,
    ) -> Result<Timing> {
        let count = workload.threads(self.threads) as u64;
        let entries = self.shape.entries;
        let operations = workload.operations(entries, self.operations).max(count);
        let barrier = Barrier::new(count as usize);
        let serve = |index: u64| -> Result<ClientTimes> {
            let rng = fastrand::Rng::with_seed(self.seed << 32 | (workload as u64) << 16 | index);
            let mut client = Client { workload, rng, zipf, entries, index, count, inserted: 0 };
            let mut latencies = Histogram::new_with_max(60_000_000_000, 2)?;
            let mut value = Vec::new();
            barrier.wait();
            let start = Instant::now();
            let mut last = start;
            for version in (index..operations).step_by(count as usize) {
                perform(engine, values, client.next(), version, &mut value)?;
                let now = Instant::now();
                latencies.saturating_record((now - last).as_nanos() as u64);
                last = now;
            }
            Ok(ClientTimes { start, end: last, latencies })
        };
        let clients = std::thread::scope(|scope| {
            // Named, so that a profile can be split by workload.
            let named = || std::thread::Builder::new().name(workload.name());
            let spawn = |index| named().spawn_scoped(scope, move || serve(index));
            let threads = (0..count).map(spawn).collect::<Result<Vec<_>, _>>()?;
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a client panicked"))
                .collect::<Result<Vec<_>>>()
        })?;
        let combine = |a: ClientTimes, b: ClientTimes| ClientTimes {
            start: a.start.min(b.start),
            end: a.end.max(b.end),
            latencies: a.latencies + b.latencies,
        };
        let ClientTimes { start, end, latencies } =
            clients.into_iter().reduce(combine).expect("there is a client");
        let micros_at = |quantile| latencies.value_at_quantile(quantile) as f64 / 1e3;
        Ok(Timing {
            workload,
            operations_per_second: operations as f64 / (end - start).as_secs_f64(),
            p50_micros: micros_at(0.5),
            p99_micros: micros_at(0.99),
            p999_micros: micros_at(0.999),
        })
    }
}

fn perform(
    engine: &dyn Engine,
    values: &Values,
    step: Step,
    version: u64,
    value: &mut Vec<u8>,
) -> Result<()> {
    let read = |number| -> Result<Option<bool>> {
        let key = key(number);
        let mut is_right = None;
        engine.get(&key, &mut |value| is_right = Some(values.belongs_to(&key, value)))?;
        Ok(is_right)
    };
    if let Step::Read(number) | Step::ReadThenWrite(number) = step {
        ensure!(read(number)? == Some(true), "entry {number} is missing or wrong");
    }
    match step {
        Step::Read(_) => {}
        Step::ReadAbsent(number) => ensure!(read(number)?.is_none(), "an absent key was found"),
        Step::Write(number) | Step::ReadThenWrite(number) => {
            values.write(number, version, value);
            engine.put(&key(number), value)?;
        }
        Step::WriteSynced(number) => {
            values.write(number, version, value);
            engine.put_synced(&key(number), value)?;
        }
        Step::Scan { from, count } => {
            let first = key(from);
            let mut last = Key::default();
            let mut seen = 0;
            let mut is_right = true;
            engine.scan(&first, count, &mut |key, value| {
                let is_in_order = if seen == 0 { key == first } else { *key > last[..] };
                is_right &= values.belongs_to(key, value) && is_in_order;
                last = key.try_into().unwrap_or_default();
                seen += 1;
            })?;
            // A scan may be short only among the last keys, which begin with high bytes.
            ensure!(
                is_right && (seen == count || last[0] >= 0xf0),
                "a scan from entry {from} is wrong"
            );
        }
    }
    Ok(())
}

//! Compares the sealing modes and compressions with each other and with RocksDB, on real text.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rocksdb::DBCompressionType;
use sealstone::{Compression, Db, KeyspaceOptions, Sealing};
use serde::Deserialize;

use crate::engines::{self, Engine, Setup};
use crate::process;
use crate::report::{Summary, Table};

/// The text is stored under as many prefixes as it takes to be far larger than the caches. No
/// block is large enough to gain from the repetition.
const MIN_BYTES: usize = 400 << 20;
const READS: usize = 200_000;
const SHORT_SCANS: usize = 10_000;

#[derive(Deserialize)]
struct Line {
    key: String,
    value: String,
}

struct Corpus {
    /// In key order.
    lines: Vec<Line>,
    entries: usize,
}

/// Thousands a second.
#[derive(Clone)]
struct Rates {
    point_reads: f64,
    short_scans: f64,
    whole_scan_entries: f64,
}

impl Corpus {
    fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let lines = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        let mut lines: Vec<Line> =
            lines.collect::<Result<_, _>>().context("give JSON Lines of text")?;
        lines.sort_by(|a, b| a.key.cmp(&b.key));
        lines.dedup_by(|a, b| a.key == b.key);
        let bytes: usize = lines.iter().map(|line| line.key.len() + line.value.len()).sum();
        ensure!(
            bytes >= 1 << 20 && lines.len() > 100,
            "give at least 1 MiB of text in over 100 entries"
        );
        Ok(Self { entries: lines.len() * MIN_BYTES.div_ceil(bytes), lines })
    }

    fn key(&self, entry: usize) -> Vec<u8> {
        let copy = (entry / self.lines.len()) as u16;
        [&copy.to_be_bytes(), self.lines[entry % self.lines.len()].key.as_bytes()].concat()
    }

    fn value(&self, entry: usize) -> &[u8] {
        self.lines[entry % self.lines.len()].value.as_bytes()
    }

    fn time(&self, engine: &dyn Engine, seed: u64) -> Result<Rates> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let scan = |first: usize, count: usize| {
            let mut next = first;
            engine.scan(&self.key(first), count, &mut |_, value| {
                next += usize::from(value == self.value(next))
            })?;
            ensure!(next == first + count, "a scan is wrong");
            Ok(())
        };
        let read = |entry| {
            let mut is_right = false;
            engine.get(&self.key(entry), &mut |value| is_right = value == self.value(entry))?;
            ensure!(is_right, "a read is wrong");
            Ok(())
        };
        let point_reads = rate(READS, || {
            for _ in 0..READS {
                read(rng.usize(..self.entries))?;
            }
            Ok(())
        })?;
        let short_scans = rate(SHORT_SCANS, || {
            for _ in 0..SHORT_SCANS {
                scan(rng.usize(..self.entries - 100), 100)?;
            }
            Ok(())
        })?;
        let whole_scan_entries = rate(self.entries, || scan(0, self.entries))?;
        Ok(Rates { point_reads, short_scans, whole_scan_entries })
    }
}

fn rate(count: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(count as f64 / start.elapsed().as_secs_f64() / 1e3)
}

pub fn run(path: &Path, folder: &Path, rounds: u16) -> Result<()> {
    let corpus = Corpus::read(path)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let mut stores = Vec::new();
    for sealing in [Sealing::PerValue, Sealing::PerBlock] {
        for compression in [Compression::None, Compression::Lz4, Compression::Zstd] {
            let name = format!("Sealstone, {sealing:?}, {compression:?}");
            let builder = Db::builder()
                .default_keyspace(KeyspaceOptions::new().sealing(sealing).compression(compression));
            stores.push((engines::sealstone::open(builder, &scratch.path().join(&name))?, name));
        }
    }
    for compression in [DBCompressionType::None, DBCompressionType::Lz4] {
        let name = format!("RocksDB, {compression:?}");
        let folder = scratch.path().join(&name);
        stores.push((engines::rocksdb::open(&folder, compression, Setup::default())?, name));
    }
    for (engine, name) in &stores {
        eprintln!("filling {name}");
        for entry in 0..corpus.entries {
            engine.put(&corpus.key(entry), corpus.value(entry))?;
        }
        engine.compact()?;
    }
    process::wait_until_quiet()?;

    let mut rates = vec![Vec::new(); stores.len()];
    for round in 0..rounds {
        for ((engine, name), rates) in stores.iter().zip(&mut rates) {
            process::warm_page_cache(&scratch.path().join(name))?;
            rates.push(corpus.time(&**engine, round.into())?);
        }
    }
    let heading = [
        "thousands a second",
        "space, MiB",
        "point reads",
        "scans of 100",
        "entries of a whole scan",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for ((engine, name), rates) in stores.iter().zip(&rates) {
        let space = format!("{:.1}", engine.table_bytes()? as f64 / f64::from(1 << 20));
        rows.push(vec![
            name.clone(),
            space,
            Summary::of(rates, |rates| rates.point_reads).to_string(),
            Summary::of(rates, |rates| rates.short_scans).to_string(),
            Summary::of(rates, |rates| rates.whole_scan_entries).to_string(),
        ]);
    }
    println!("{}\n{} entries. Measured on {}.", Table(&rows), corpus.entries, process::machine());
    Ok(())
}

//! What Linux says about this process and machine.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The text after `name` and its colon.
fn field(path: &str, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(value.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

/// How many bytes have been passed to `write` and similar calls.
pub fn written_bytes() -> Result<u64> {
    Ok(field("/proc/self/io", "wchar")?.parse()?)
}

/// How many bytes reads have had to fetch from the disk.
pub fn fetched_bytes() -> Result<u64> {
    Ok(field("/proc/self/io", "read_bytes")?.parse()?)
}

/// Reads every file once. Virtual machines drop cached pages at times of their own choosing, which
/// would make one engine's turn a test of the disk.
pub fn warm_page_cache(folder: &Path) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            warm_page_cache(&path)?;
        } else if let Ok(file) = File::open(path) {
            let mut file = BufReader::with_capacity(256 << 10, file);
            while let bytes @ 1.. = file.fill_buf()?.len() {
                file.consume(bytes);
            }
        }
    }
    Ok(())
}

pub fn peak_memory_bytes() -> Result<u64> {
    Ok(field("/proc/self/status", "VmHWM")?.trim_end_matches(" kB").parse::<u64>()? << 10)
}

pub fn machine() -> String {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| "an unknown CPU".into());
    format!("{} cores of {model}", std::thread::available_parallelism().map_or(1, usize::from))
}

/// Waits for the engine's background work to end, so that it is not charged to the next workload.
pub fn wait_until_quiet() -> Result<()> {
    wait_until_quiet_for(Duration::from_millis(400))?;
    Ok(())
}

/// Waits until nothing has been written for `pause`. Returns how long the writing went on.
pub fn wait_until_quiet_for(pause: Duration) -> Result<Duration> {
    let start = Instant::now();
    let mut last_write = start;
    let mut before = written_bytes()?;
    while last_write.elapsed() < pause {
        std::thread::sleep(Duration::from_millis(100));
        let now = written_bytes()?;
        if now != before {
            last_write = Instant::now();
        }
        before = now;
    }
    Ok(last_write - start)
}

//! What Linux says about this process and machine.

use std::time::Duration;

use anyhow::{Context, Result};

/// The text after `name` and its colon.
fn field(path: &str, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(value.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

/// How many bytes have been passed to `write` and its kin.
pub fn written_bytes() -> Result<u64> {
    Ok(field("/proc/self/io", "wchar")?.parse()?)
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
    let mut before = written_bytes()?;
    loop {
        std::thread::sleep(Duration::from_millis(400));
        let now = written_bytes()?;
        if std::mem::replace(&mut before, now) == now {
            return Ok(());
        }
    }
}

//! Counts the work that hardware would pay for too: exits, bytes that cross the boundary, and pages touched.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

use serde_json::{Map, Value, json};

/// The usercalls of Fortanix's interface, from number 1 on.
const NAMES: [&str; 16] = [
    "read",
    "read_alloc",
    "write",
    "flush",
    "close",
    "bind_stream",
    "accept_stream",
    "connect_stream",
    "launch_thread",
    "exit",
    "wait",
    "send",
    "insecure_time",
    "alloc",
    "free",
    "async_queues",
];

static USERCALLS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];
pub(crate) static BYTES_IN: AtomicU64 = AtomicU64::new(0);
pub(crate) static BYTES_OUT: AtomicU64 = AtomicU64::new(0);

/// Number 0 is a thread's end.
pub(crate) fn count_usercall(number: usize) {
    if let Some(count) = USERCALLS.get(number.wrapping_sub(1)) {
        count.fetch_add(1, Relaxed);
    }
}

pub fn usercalls() -> u64 {
    USERCALLS.iter().map(|count| count.load(Relaxed)).sum()
}

/// Gives each connection to the socket one line of JSON. Its `pages` are the enclave's that have been touched
/// since the last connection. The other figures count from the start.
pub(crate) fn serve(socket: &Path, enclave: Range<usize>) -> io::Result<()> {
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = report(&enclave).and_then(|report| writeln!(stream, "{report}"));
        }
    });
    Ok(())
}

fn report(enclave: &Range<usize>) -> io::Result<Value> {
    let pages = touched_pages(enclave)?;
    // The first clears the pages' accessed bits. The second flushes the TLB, without which they stay clear.
    for command in ["1", "4"] {
        fs::write("/proc/self/clear_refs", command)?;
    }

    let counts = NAMES.iter().zip(&USERCALLS);
    let by_name = counts.map(|(name, count)| (name.to_string(), count.load(Relaxed).into()));
    Ok(json!({
        "exits": usercalls(),
        "usercalls": Map::from_iter(by_name),
        "bytes_in": BYTES_IN.load(Relaxed),
        "bytes_out": BYTES_OUT.load(Relaxed),
        "pages": pages,
    }))
}

fn touched_pages(enclave: &Range<usize>) -> io::Result<u64> {
    let mut is_in_enclave = false;
    let mut kib = 0;
    for line in fs::read_to_string("/proc/self/smaps")?.lines() {
        let start =
            line.split_once('-').and_then(|(start, _)| usize::from_str_radix(start, 16).ok());
        if let Some(start) = start {
            is_in_enclave = enclave.contains(&start);
        } else if is_in_enclave && let Some(size) = line.strip_prefix("Referenced:") {
            kib += size.trim_end_matches("kB").trim().parse::<u64>().map_err(io::Error::other)?;
        }
    }
    Ok(kib / 4)
}

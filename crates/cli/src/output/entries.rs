//! Prints a range of entries as they are read, for `scan` and `export`.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{FileType, fstat};
use sealstone::Entry;

use super::print::{Output, buffered_stdout};
use super::progress::{self, Progress};
use crate::failure::Failure;
use crate::format::record;

/// Writes an entry as a line of JSON, as `import` reads it.
pub fn write_entry(out: &mut Output, entry: &Entry) -> io::Result<()> {
    record::write(out, &entry.key, &entry.value, entry.deadline)
}

/// An item is an entry, or just its key.
pub fn print_entries<T>(
    entries: impl Iterator<Item = sealstone::Result<T>>,
    write: impl Fn(&mut Output, &T) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut out = buffered_stdout();
    let printed_count = AtomicU64::new(0);
    let work = || {
        for (count, entry) in (1..).zip(entries) {
            let entry = entry.map_err(incomplete)?;
            write(&mut out, &entry).map_err(Failure::stdout)?;
            printed_count.store(count, Relaxed);
        }
        out.flush().map_err(Failure::stdout)
    };

    // A pipe may lead to a pager, whose screen a progress bar would spoil.
    if !is_stdout_a_file() {
        return work();
    }
    progress::show("writing", || Progress::Entries(printed_count.load(Relaxed)), work)
}

fn incomplete(error: sealstone::Error) -> Failure {
    Failure::from(error).map_message(|cause| format!("the output is incomplete: {cause}"))
}

fn is_stdout_a_file() -> bool {
    fstat(io::stdout()).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file())
}

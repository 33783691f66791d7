//! Progress bars. One appears only if the work takes long and standard error is a terminal.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sealstone::Db;
use sealstone::stats::KeyspaceStats;

use super::print::is_json;

/// Work that ends sooner shows no bar.
const INITIAL_DELAY: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

static IS_OFF: AtomicBool = AtomicBool::new(false);

/// How far some work has come.
pub enum Progress {
    Unknown,
    Bytes { done: u64, total: Option<u64> },
    Entries(u64),
}

/// For a server, whose standard error is its log.
pub(super) fn turn_off() {
    IS_OFF.store(true, Relaxed);
}

/// Shows what `measure` says while `work` runs. The bar is cleared at the end.
pub fn show<T>(label: &str, measure: impl Fn() -> Progress + Send, work: impl FnOnce() -> T) -> T {
    if IS_OFF.load(Relaxed) || is_json() || !io::stderr().is_terminal() {
        return work();
    }

    thread::scope(|scope| {
        // Dropping the sender, when `work` has returned, stops the drawing.
        let (_sender, finished) = mpsc::channel::<()>();
        let draw = move || {
            let bar = ProgressBar::no_length().with_prefix(label.to_owned());
            let mut wait = INITIAL_DELAY;
            while finished.recv_timeout(wait) == Err(Timeout) {
                update(&bar, measure());
                wait = REDRAW_INTERVAL;
            }
            bar.finish_and_clear();
        };
        // If the system refuses a thread, the work goes on without a bar.
        let _ = thread::Builder::new().spawn_scoped(scope, draw);
        work()
    })
}

/// Shows a spinner, for work whose size is not known.
pub fn spin<T>(label: &str, work: impl FnOnce() -> T) -> T {
    show(label, || Progress::Unknown, work)
}

/// Shows how much of the tables and value files of `db` the work has read.
pub fn through_files<T>(label: &str, db: &Db, work: impl FnOnce() -> T) -> T {
    through_bytes(label, db, KeyspaceStats::bytes, work)
}

/// Shows how much of the tables a compaction has read: those of the keyspace `name`, or else all.
/// Value files are left out of the total, since a compaction reads only those that it rewrites.
pub fn through_tables<T>(label: &str, db: &Db, name: Option<&str>, work: impl FnOnce() -> T) -> T {
    let table_bytes = |keyspace: &KeyspaceStats| {
        if name.is_some_and(|name| keyspace.name != name) {
            return 0;
        }
        keyspace.levels.iter().map(|level| level.bytes).sum()
    };
    through_bytes(label, db, table_bytes, work)
}

/// `bytes_to_read` says how much of a keyspace the work is expected to read.
fn through_bytes<T>(
    label: &str,
    db: &Db,
    bytes_to_read: impl Fn(&KeyspaceStats) -> u64,
    work: impl FnOnce() -> T,
) -> T {
    let Ok(before) = db.stats() else { return work() };
    let total = Some(before.keyspaces.iter().map(bytes_to_read).sum());
    let measure = || {
        let done = db.stats().map_or(0, |now| now.streamed_bytes - before.streamed_bytes);
        Progress::Bytes { done, total }
    };
    show(label, measure, work)
}

fn update(bar: &ProgressBar, progress: Progress) {
    let (template, done) = match progress {
        Progress::Unknown => ("{prefix} {spinner} {elapsed}", 0),
        Progress::Entries(done) => ("{prefix} {spinner} {human_pos} entries, {elapsed}", done),
        // `done` can pass `total`, since a compaction can merge a table more than once.
        Progress::Bytes { done, total: Some(total) } if done <= total => {
            bar.set_length(total);
            ("{prefix} {wide_bar} {bytes} of {total_bytes}, {eta} left", done)
        }
        Progress::Bytes { done, .. } => ("{prefix} {spinner} {bytes}, {elapsed}", done),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is well formed"));
    bar.update(|state| state.set_pos(done));
}

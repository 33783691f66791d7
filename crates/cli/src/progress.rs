//! Progress bars, for work that turns out to be long while standard error is a terminal.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sealstone::Db;

use crate::output::is_json;

const QUIET_TIME: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// How far some work has come.
pub enum Progress {
    Unknown,
    Bytes { done: u64, total: Option<u64> },
    Entries(u64),
}

/// Shows what `measure` says while `work` runs. A bar begins with `doing`, and is gone at the end.
pub fn show<T>(doing: &str, measure: impl Fn() -> Progress + Send, work: impl FnOnce() -> T) -> T {
    if is_json() || !io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        let draw = move || {
            let (bar, mut wait) =
                (ProgressBar::no_length().with_prefix(doing.to_owned()), QUIET_TIME);
            while ended.recv_timeout(std::mem::replace(&mut wait, TICK)) == Err(Timeout) {
                update(&bar, measure());
            }
            bar.finish_and_clear();
        };
        // Without a thread, there is only no bar.
        let _ = thread::Builder::new().spawn_scoped(scope, draw);
        work()
    })
}

/// For work whose size is not known.
pub fn spin<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    show(doing, || Progress::Unknown, work)
}

/// For work that goes through the tables of `db`.
pub fn through_tables<T>(doing: &str, db: &Db, work: impl FnOnce() -> T) -> T {
    let Ok(before) = db.stats() else { return work() };
    let total = Some(before.keyspaces.iter().map(|keyspace| keyspace.bytes()).sum());
    let measure = || {
        let done = db.stats().map_or(0, |now| now.streamed_bytes - before.streamed_bytes);
        Progress::Bytes { done, total }
    };
    show(doing, measure, work)
}

fn update(bar: &ProgressBar, progress: Progress) {
    let (template, done) = match progress {
        Progress::Unknown => ("{prefix} {spinner} {elapsed}", 0),
        Progress::Entries(done) => ("{prefix} {spinner} {human_pos} entries, {elapsed}", done),
        // A compaction can merge a table more than once.
        Progress::Bytes { done, total: Some(total) } if done <= total => {
            bar.set_length(total);
            ("{prefix} {wide_bar} {bytes} of {total_bytes}, {eta} left", done)
        }
        Progress::Bytes { done, .. } => ("{prefix} {spinner} {bytes}, {elapsed}", done),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is well formed"));
    bar.update(|state| state.set_pos(done));
}

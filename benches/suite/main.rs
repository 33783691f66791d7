//! Benchmarks of each part of the engine, and of the whole. The race compares it with others.

mod data;
mod parts;
mod store;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(10)
        .configure_from_args();
    for group in [
        parts::sealing,
        parts::log_append,
        parts::memtable,
        store::table,
        store::compaction,
        store::recovery,
        store::engine,
    ] {
        group(&mut criterion);
    }
    criterion.final_summary();
}

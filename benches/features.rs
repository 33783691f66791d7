//! What deadlines, the change feed and erasable keyspaces cost one writer, with entries of 16 + 100 bytes.
//!
//! Run it with `cargo bench --package sealstone-benches --bench features`.

#[expect(dead_code, reason = "it reports quartiles, not medians")]
mod rounds;

use std::time::{Duration, Instant};

use sealstone::{Changes, Db, KeyDirectory, KeyspaceOptions, RootKey};

use crate::rounds::{quartiles, take_turns};

const ENTRIES: u64 = 1_000_000;
const ROUNDS: usize = 15;
const VALUE: [u8; 100] = [0x5a; 100];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    None,
    Deadlines,
    Feed,
    FeedWithConsumer,
    Erasable,
}

const FEATURES: [Feature; 5] = [
    Feature::None,
    Feature::Deadlines,
    Feature::Feed,
    Feature::FeedWithConsumer,
    Feature::Erasable,
];

fn main() {
    let rounds = take_turns::<{ FEATURES.len() }>(ROUNDS, |index| rate(FEATURES[index]));
    for (index, feature) in FEATURES.iter().enumerate() {
        let [_, rate, _] = quartiles(rounds.iter().map(|round| round[index]));
        let costs = rounds.iter().map(|round| 100.0 * (1.0 - round[index] / round[0]));
        let [low, cost, high] = quartiles(costs);
        let name = format!("{feature:?}");
        println!("{name:18} {rate:8.0} puts/s   costs {cost:5.1}% ({low:.1} to {high:.1})");
    }
}

/// Puts a second, from the first put until the last has returned and any consumer has seen it.
fn rate(feature: Feature) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let key = RootKey::from_bytes([7; 32]);
    let has_feed = matches!(feature, Feature::Feed | Feature::FeedWithConsumer);
    let db = Db::builder()
        .keyspace_secrets(KeyDirectory::create(folder.path().join("secrets"), &key).unwrap())
        .retain_changes(if has_feed { 256 << 20 } else { 0 })
        .open(folder.path().join("data"), &key)
        .unwrap();
    let options = KeyspaceOptions::new()
        .default_ttl((feature == Feature::Deadlines).then_some(Duration::from_secs(3600)))
        .erasable(feature == Feature::Erasable);
    let keyspace = db.keyspace_with("entries", options).unwrap();

    let began = Instant::now();
    std::thread::scope(|scope| {
        if feature == Feature::FeedWithConsumer {
            let changes = db.changes(&db.change_cursor().unwrap()).unwrap();
            scope.spawn(|| consume(changes));
        }
        for number in 0..ENTRIES {
            let key = fastrand::Rng::with_seed(number).u128(..).to_be_bytes();
            keyspace.put(key, VALUE).unwrap();
        }
    });
    ENTRIES as f64 / began.elapsed().as_secs_f64()
}

fn consume(changes: Changes) {
    let commits = changes.take(ENTRIES as usize);
    let seen: usize = commits.map(|commit| commit.unwrap().changes().len()).sum();
    assert_eq!(seen as u64, ENTRIES);
}

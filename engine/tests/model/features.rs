//! Scripts with expiry, a clock that jumps both ways, consumers of the change feed, and erasure.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealstone::{Builder, KeyspaceOptions, MemoryStorage};
use sealstone_testkit::commit::{Commit, Kind};
use sealstone_testkit::fakes::MemoryKeys;
use sealstone_testkit::features::Features;
use sealstone_testkit::journal::Journal;
use sealstone_testkit::model::ERASABLE_KEYSPACES;
use sealstone_testkit::model::time::Offset;
use sealstone_testkit::offload::with_watched_worker;
use sealstone_testkit::script::{Outcome, Step, run_with_features};
use sealstone_testkit::seeds::{effort, explain_failure, for_each_seed};
use sealstone_testkit::transaction::Call;
use sealstone_testkit::{key, tiny, with_random_layout};

use super::support::option_sets;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 80 * effort() as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A failure shrinks to the fewest steps that show it.
    #[test]
    fn any_steps_agree_with_the_model(steps in prop::collection::vec(step(), 1..600)) {
        let builder = tiny().default_keyspace(KeyspaceOptions::new().proofs(true));
        run(&builder, &Features::default(), steps);
    }
}

fn step() -> impl Strategy<Value = Step> {
    let of_seed = |seed| Step::random_with_all_features(&mut Rng::with_seed(seed));
    any::<u64>().no_shrink().prop_map(of_seed)
}

fn steps(seed: u64, count: usize) -> impl Iterator<Item = Step> {
    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(move || Step::random_with_all_features(&mut rng)).take(count)
}

fn run(builder: &Builder, features: &Features, steps: impl IntoIterator<Item = Step>) -> Outcome {
    let storage = MemoryStorage::new();
    let open = |builder: Builder| builder.open_storage(storage.clone(), &key()).unwrap();
    run_with_features(builder, features, open, steps)
}

#[test]
fn one_sequence_agrees_under_many_options() {
    for_each_seed(1, |seed| {
        // What a reset brings back depends on what has been compacted, and so on the options.
        let steps = || steps(seed, 3000).filter(|step| !matches!(step, Step::ResetTime(_)));
        let option_sets = option_sets();
        let expected = run(&option_sets[0], &Features::default(), steps());
        assert!(expected.consumed_commits > 1000);
        for builder in &option_sets[1..] {
            let check = || {
                let outcome = run(builder, &Features::default(), steps());
                assert!(outcome.model == expected.model);
                assert_eq!(outcome.consumed_commits, expected.consumed_commits);
            };
            explain_failure(|| format!("under {builder:?}"), check);
        }
    });
}

#[test]
fn a_consumer_that_falls_behind_gets_lagged_and_never_a_gap() {
    for_each_seed(6, |seed| {
        let features = Features::retaining([1, 2 << 10, 6 << 10][seed as usize % 3]);
        let builder = with_random_layout(tiny().background_threads(seed as usize % 2 * 2), seed);
        let outcome = run(&builder, &features, steps(seed, 2000));
        assert!(outcome.lags > 0);
        assert!(outcome.consumed_commits > 0);
    });
}

/// In other scripts, a transaction that outlasts a deadline nearly always meets another commit too.
#[test]
fn transactions_that_only_the_clock_overtakes_conflict_exactly() {
    for_each_seed(3, |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut steps = Vec::new();
        for _ in 0..150 {
            for _ in 0..3 {
                steps.push(Step::Commit(Commit::random_with_all_features(&mut rng)));
            }
            for _ in 0..6 {
                let (keyspace, call) = Call::random(&mut rng);
                steps.push(Step::InTransaction(keyspace, call).with_all_features(&mut rng));
            }
            steps.push(Step::MoveClock(Offset::random_jump(&mut rng)));
            steps.push(Step::CommitTransaction);
        }
        run(&with_random_layout(tiny(), seed), &Features::default(), steps);
    });
}

/// The feed is off, since it would raise the format at the first open.
#[test]
fn the_first_deadline_or_secret_raises_format_1_amid_other_work() {
    for_each_seed(30, |seed| {
        let needs_no_format_2 = |step: &Step| match step {
            Step::Commit(Commit { kind: Kind::Set(name, options), .. }) => {
                let is_separated =
                    options.value_separation != KeyspaceOptions::new().value_separation;
                !is_separated && !ERASABLE_KEYSPACES.contains(name)
            }
            step => !matches!(step, Step::UpgradeFormat),
        };
        let mut rng = Rng::with_seed(seed);
        let plain = std::iter::repeat_with(|| Step::random(&mut rng)).filter(needs_no_format_2);
        let steps = plain.take(100).chain(steps(seed, 150));

        let storage = MemoryStorage::new();
        let formats = RefCell::new(Vec::new());
        let open = |builder: Builder| {
            let db = builder.open_storage(storage.clone(), &key()).unwrap();
            formats.borrow_mut().push(db.format_version());
            db
        };
        run_with_features(&tiny().new_store_format(1), &Features::retaining(0), open, steps);
        let mut formats = formats.into_inner();
        formats.dedup();
        assert_eq!(formats, [1, 2]);
    });
}

#[test]
fn a_default_ttl_of_the_default_keyspace_agrees_too() {
    for_each_seed(3, |seed| {
        let options = KeyspaceOptions::new().default_ttl(Duration::from_secs(7));
        let builder = tiny().default_keyspace(options.proofs(seed % 2 == 1));
        run(&builder, &Features::default(), steps(seed, 1500));
    });
}

#[test]
fn offloaded_compactions_agree_too() {
    for_each_seed(2, |seed| {
        let storage = MemoryStorage::new();
        let data_keys = MemoryKeys::default();
        let given = RefCell::new(Vec::new());
        let open = |builder: Builder| {
            let builder = builder.data_keys(data_keys.clone());
            let (builder, keys) = with_watched_worker(builder, storage.clone());
            given.borrow_mut().push(keys);
            builder.open_storage(storage.clone(), &key()).unwrap()
        };
        run_with_features(&tiny(), &Features::default(), open, steps(seed, 1500));
        assert!(given.borrow().iter().any(|keys| !keys.lock().unwrap().is_empty()));
    });
}

#[test]
fn a_replica_and_its_feed_agree_too() {
    for_each_seed(3, |seed| {
        let mut rng = Rng::with_seed(seed);
        let storage = MemoryStorage::new();
        let features = Features::default();
        let builder = features.configure(with_random_layout(tiny(), seed));
        let open = || builder.clone().open_storage(storage.clone(), &key()).unwrap();
        let mut db = open();
        let mut journal = Journal::begin(&db, Some(&features));
        let replica = builder.clone().open_replica(storage.clone(), key()).unwrap();
        for _ in 0..300 {
            journal.commit_random(&db, &mut rng);
            match rng.u8(..40) {
                0 => {
                    db.close().unwrap();
                    db = open();
                }
                1 => db.reencrypt().unwrap(),
                2 => db.compact().unwrap(),
                3..10 => {
                    db.sync().unwrap();
                    replica.refresh().unwrap();
                    replica.read(|db| journal.check(db)).unwrap();
                }
                _ => {}
            }
        }
    });
}

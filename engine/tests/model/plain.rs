//! The store against a `BTreeMap`, across flushes, compactions, snapshots and reopens.

use std::ops::Bound;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealstone::{DEFAULT_KEYSPACE, KeyspaceOptions, MemoryStorage};
use sealstone_testkit::commit::{Commit, Kind, Write};
use sealstone_testkit::model::random_key;
use sealstone_testkit::script::{Step, run};
use sealstone_testkit::seeds::{effort, explain_failure, for_each_seed};
use sealstone_testkit::{tiny, with_random_layout};

use super::support::option_sets;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150 * effort() as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A failure shrinks to the fewest steps that show it.
    #[test]
    fn any_steps_agree_with_the_model(steps in prop::collection::vec(step(), 1..600)) {
        run(&tiny(), MemoryStorage::new(), steps);
    }

    #[test]
    fn any_proofs_agree_with_the_model(steps in prop::collection::vec(step(), 1..400)) {
        run(&tiny().default_keyspace(KeyspaceOptions::new().proofs(true)), MemoryStorage::new(), steps);
    }
}

fn step() -> impl Strategy<Value = Step> {
    any::<u64>().no_shrink().prop_map(|seed| Step::random(&mut Rng::with_seed(seed)))
}

fn steps(seed: u64, count: usize) -> impl Iterator<Item = Step> {
    let mut rng = Rng::with_seed(seed);
    std::iter::repeat_with(move || Step::random(&mut rng)).take(count)
}

#[test]
fn one_sequence_agrees_under_many_options() {
    let option_sets = option_sets();
    for_each_seed(2, |seed| {
        let expected = run(&option_sets[0], MemoryStorage::new(), steps(seed, 3000));
        for builder in &option_sets[1..] {
            let check =
                || assert!(run(builder, MemoryStorage::new(), steps(seed, 3000)) == expected);
            explain_failure(|| format!("under {builder:?}"), check);
        }
    });
}

#[test]
#[cfg(unix)]
fn a_real_directory_agrees_too() {
    for_each_seed(1, |seed| {
        let folder = tempfile::tempdir().unwrap();
        let builder = tiny().write_buffer_size(8 << 10).background_threads(3);
        run(&builder, sealstone::DirectoryStorage::open(&folder).unwrap(), steps(seed, 1500));
    });
}

/// Enough of them overlap under snapshots to fill many blocks, in several layers.
#[test]
fn many_range_deletes_mix_with_other_writes() {
    for_each_seed(8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let with_deletes = steps(seed, 1000).map(|mut step| {
            if let Step::Commit(Commit { kind: Kind::Batch, writes, .. }) = &mut step {
                for _ in 0..rng.u8(..8) {
                    let start = random_key(&mut rng);
                    let end = [&start[..], &[rng.u8(..)]].concat();
                    let bounds = (Bound::Included(start), Bound::Excluded(end));
                    writes.push((DEFAULT_KEYSPACE, Write::DeleteRange(bounds)));
                }
            }
            step
        });
        let builder = tiny().write_buffer_size(8 << 10).table_size(2 << 10);
        run(&with_random_layout(builder, seed), MemoryStorage::new(), with_deletes);
    });
}

/// Values beyond 64 KiB are read apart from their block, and beyond 256 KiB span log frames.
#[test]
fn large_values_mix_with_small_ones() {
    for_each_seed(2, |seed| {
        let mut rng = Rng::with_seed(seed);
        let enlarged = steps(seed, 600).map(|mut step| {
            if let Step::Commit(Commit { writes, .. }) = &mut step
                && let Some((_, Write::Put(_, value))) = writes.first_mut()
                && rng.u8(..8) == 0
            {
                *value = vec![rng.u8(..); rng.usize(30_000..300_000)];
                let noisy_bytes = rng.usize(..3) * value.len() / 2;
                rng.fill(&mut value[..noisy_bytes]);
            }
            step
        });
        let builder = tiny().write_buffer_size(256 << 10).table_size(512 << 10).block_size(4096);
        let builder = builder.default_keyspace(KeyspaceOptions::new().proofs(seed % 2 == 1));
        run(&builder.cache_size(4 << 20), MemoryStorage::new(), enlarged);
    });
}

//! The store against a `BTreeMap`, across flushes, compactions, snapshots and reopens.

use std::ops::Bound;
use std::time::Duration;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealstone::{
    CompactionStyle, Compression, DEFAULT_KEYSPACE, Db, Durability, KeyspaceOptions, MemoryStorage,
    Sealing, Suite,
};
use sealstone_testkit::commit::{Commit, Kind, Write};
use sealstone_testkit::model::random_key;
use sealstone_testkit::script::{Step, run};
use sealstone_testkit::seeds::{effort, explain_failure, for_each_seed};
use sealstone_testkit::{SEPARATE_EARLY, tiny, with_random_layout};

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
    let plain = KeyspaceOptions::new();
    let blocks = KeyspaceOptions::new().sealing(Sealing::PerBlock);
    let separated = plain.value_separation(SEPARATE_EARLY);
    let restless = tiny().background_threads(2).upkeep_interval(Duration::from_millis(1));
    let option_sets = [
        Db::builder(),
        tiny(),
        tiny().background_threads(1),
        tiny().background_threads(6).table_size(256),
        tiny().suite(Suite::Aes256GcmHmacSha3),
        tiny().cache_size(0).max_open_files(1),
        tiny().cache_size(8 << 10).index_cache_size(0),
        tiny().durability(Durability::Buffered).wal_buffer_size(0),
        tiny().durability(Durability::Buffered).wal_buffer_size(1 << 20).background_threads(3),
        tiny().durability(Durability::Disk).block_size(1 << 20),
        tiny().write_buffer_size(32 << 10).table_size(4 << 10).block_size(256),
        tiny().default_keyspace(blocks).suite(Suite::Aes256GcmHmacSha3),
        tiny().default_keyspace(blocks.compression(Compression::Lz4).block_size(1024)),
        tiny().default_keyspace(plain.compression(sealstone_testkit::STRONGEST_COMPRESSION)),
        tiny().default_keyspace(plain.compaction(CompactionStyle::Tiered)).background_threads(4),
        tiny().default_keyspace(plain.compaction(CompactionStyle::Fifo { max_bytes: 1 << 40 })),
        tiny().background_threads(4).compaction_threads(3),
        tiny().trusted_memory(8 << 20).background_threads(2).default_keyspace(plain.proofs(true)),
        tiny().default_keyspace(plain.proofs(true).block_size(1024)).write_buffer_size(64 << 10),
        tiny().default_keyspace(blocks.proofs(true)).background_threads(4).compaction_threads(3),
        tiny().new_store_format(1),
        tiny().default_keyspace(separated.compression(Compression::Lz4)),
        // It looks for garbage all the time, and every pause counts as idleness.
        restless.default_keyspace(separated).write_buffer_size(16 << 10),
    ];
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

//! Expired data leaves the disk by itself.

use std::time::Duration;

use sealstone::{Builder, CompactionStyle, Db, KeyspaceOptions};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::{count_entries, eventually};

use super::support::{HOUR, MINUTE, Timed};

fn restless() -> Builder {
    Db::builder().write_buffer_size(256 << 10).upkeep_interval(Duration::from_millis(5))
}

fn table_entries(db: &Db) -> u64 {
    db.stats().unwrap().keyspaces[0].levels.iter().map(|level| level.entries).sum()
}

#[test]
fn tables_and_value_files_go_without_any_call() {
    let fifo = CompactionStyle::Fifo { max_bytes: 1 << 30 };
    for style in [CompactionStyle::Levelled, CompactionStyle::Tiered, fifo] {
        for value_bytes in [500, 5000] {
            let options = KeyspaceOptions::new().compaction(style);
            let store = Timed::new(restless().default_keyspace(options));
            for number in 0..2_000_000 / value_bytes as u32 {
                let key = number.reverse_bits().to_be_bytes();
                store.db.put_with_ttl(key, vec![7; value_bytes], MINUTE).unwrap();
            }
            assert!(store.disk.used_bytes() > 2_000_000);
            store.clock.advance(MINUTE);
            eventually(|| store.disk.used_bytes() < 100_000);
        }
    }
}

#[test]
fn a_wal_goes_although_its_write_buffer_is_far_from_full() {
    let store = Timed::new(restless().write_buffer_size(64 << 20));
    for number in 0..100_u8 {
        store.db.put_with_ttl([number], [7; 1000], MINUTE).unwrap();
    }
    store.clock.advance(MINUTE);
    eventually(|| store.disk.used_bytes() < 10_000);
}

#[test]
fn a_single_entry_among_many_goes_within_a_day() {
    for is_flushed in [true, false] {
        let store = Timed::new(restless());
        for number in 0..100_u8 {
            store.db.put([number], [7; 100]).unwrap();
        }
        store.db.put_with_ttl("session", "", MINUTE).unwrap();
        if is_flushed {
            store.db.flush().unwrap();
        }
        store.clock.advance(MINUTE + 24 * HOUR);
        eventually(|| table_entries(&store.db) == 100);
    }
}

#[test]
fn a_snapshot_puts_the_purge_off_only_while_it_lives() {
    let store = Timed::new(restless());
    for number in 0..100_u8 {
        store.db.put_with_ttl([number], [7; 100], MINUTE).unwrap();
    }
    store.db.flush().unwrap();
    let snapshot = store.db.snapshot();
    let sequence = store.db.sequence();
    store.clock.advance(MINUTE);
    // The tick shows that the background work has seen the table expire.
    eventually(|| store.db.sequence() > sequence);
    assert_eq!(count_entries(snapshot.iter()), 100);
    drop(snapshot);
    eventually(|| table_entries(&store.db) == 0);
}

#[test]
fn scans_step_over_an_expired_head_only_once() {
    let store = Timed::new(restless().background_threads(0));
    for number in 0..5000_u32 {
        store.db.put_with_ttl(number.to_be_bytes(), "", MINUTE).unwrap();
    }
    store.db.put("alive", "").unwrap();
    store.clock.advance(MINUTE);
    for _ in 0..100 {
        assert_eq!(count_entries(store.db.iter()), 1);
    }
    let steps = store.db.stats().unwrap().dead_entries_stepped;
    assert!((5000..6000).contains(&steps), "{steps}");
}

#[test]
fn compact_drops_what_has_expired_in_any_style_and_under_any_clock() {
    let fifo = CompactionStyle::Fifo { max_bytes: 1 << 30 };
    for style in [CompactionStyle::Levelled, CompactionStyle::Tiered, fifo] {
        for slack in [Duration::ZERO, MINUTE] {
            let trusted = ManualClock::default();
            let options = KeyspaceOptions::new().compaction(style);
            let builder = Db::builder().background_threads(0).default_keyspace(options);
            let Timed { db, clock, .. } = Timed::new(builder.trusted_clock(trusted.clone(), slack));
            db.batch().put_with_ttl("short", "", MINUTE).put("lasting", [0; 999]).commit().unwrap();
            db.flush().unwrap();

            clock.advance(HOUR);
            trusted.advance(HOUR);
            db.compact().unwrap();
            assert_eq!(table_entries(&db), 1, "{style:?} with a slack of {slack:?}");
        }
    }
}

#[test]
fn an_idle_store_purges_under_a_trusted_clock_without_slack() {
    let trusted = ManualClock::default();
    let store = Timed::new(restless().trusted_clock(trusted.clone(), Duration::ZERO));
    store.db.put_with_ttl("short", "", MINUTE).unwrap();
    store.db.flush().unwrap();
    trusted.advance(HOUR);
    eventually(|| table_entries(&store.db) == 0);
}

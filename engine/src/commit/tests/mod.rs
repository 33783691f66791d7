//! The pipeline's invariants, against a fake environment.
//!
//! A test compares the calls that the fakes have logged. Each comes with the sequence that readers could
//! see when it was made.

mod fake;
mod reservations;
mod updates;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use sealstone_platform::{ErrorKind, Result};

use self::fake::Call::{self, BeginEpoch, Flush, InstallVersion, ManifestEdit, Swap, Write};
use self::fake::Rig;
use super::request::Request;
use crate::options::Durability::{self, Anchored, Buffered, Disk, Os};
use crate::types::fetch::KeyOnly;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::Limits;
use crate::types::operation::{Mutation, Operation};
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::ManifestCommit;

const WRITE_1: Call = Write { wal: 1 };
const SYNC_1: Call = Call::Sync { wal: 1 };
const WRITE_2: Call = Write { wal: 2 };

fn put_request(key: &str, value: &[u8]) -> Request {
    let operation = Operation::put(key.as_bytes(), value, Timestamp::NEVER, &Limits::MAX).unwrap();
    let mut request = Request::new(Limits::MAX);
    request.push(&Mutation { keyspace: KeyspaceId::DEFAULT, operation }, false).unwrap();
    request
}

fn put(rig: &Rig, key: &str, durability: Durability) -> Result<Sequence> {
    rig.committer().commit_request(&put_request(key, b"value"), durability)
}

fn put_large(rig: &Rig, key: &str) -> Result<Sequence> {
    rig.committer().commit_request(&put_request(key, &[0; 8 << 10]), Os)
}

fn drop_some_keyspace(rig: &Rig) -> Result<()> {
    rig.committer()
        .commit_in_manifest(|_, _| Ok(Some(ManifestCommit::RemoveKeyspace(KeyspaceId(9)))))
}

fn is_visible(rig: &Rig, key: &str) -> bool {
    rig.env.tree.fetch::<KeyOnly>(KeyspaceId::DEFAULT, key.as_bytes()).unwrap().is_some()
}

fn kind_of<T: std::fmt::Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

fn spin_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::yield_now();
    }
}

/// Queues the requests in this order behind the writer's lock, and then releases it.
fn commit_as_one_group(
    rig: &Rig,
    requests: &[Request],
    durability: Durability,
) -> Vec<Result<Sequence>> {
    thread::scope(|scope| {
        let writer = rig.pipeline.writer.lock();
        let mut threads = Vec::new();
        for request in requests {
            threads.push(scope.spawn(move || rig.committer().commit_request(request, durability)));
            spin_until(|| rig.pipeline.queue.lock().len() == threads.len());
        }
        drop(writer);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn each_durability_does_its_own_steps_before_the_commit_is_visible() {
    let steps = [(WRITE_1, 0), (SYNC_1, 0), (Swap { sequence: 1 }, 0)];
    for (durability, step_count) in [(Buffered, 0), (Os, 1), (Disk, 2), (Anchored, 3)] {
        let rig = Rig::anchored();
        assert_eq!(put(&rig, "a", durability).unwrap(), Sequence(1));
        assert_eq!(rig.world.take_calls(), steps[..step_count], "{durability:?}");
        assert!(is_visible(&rig, "a"));
    }
}

#[test]
fn buffered_commits_go_out_in_the_record_of_the_next_stronger_one() {
    let rig = Rig::new();
    put(&rig, "a", Buffered).unwrap();
    put(&rig, "b", Buffered).unwrap();
    put(&rig, "c", Os).unwrap();
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 2)]);
}

#[test]
fn a_weaker_commit_is_invisible_while_an_earlier_one_waits_for_its_sync() {
    let rig = Rig::new();
    let written = || rig.committer().context.publisher.wal.written.get();
    thread::scope(|scope| {
        let syncs_held = rig.world.hold_syncs();
        scope.spawn(|| put(&rig, "durable", Disk).unwrap());
        spin_until(|| written() == Sequence(1));
        scope.spawn(|| put(&rig, "weaker", Os).unwrap());
        spin_until(|| written() == Sequence(2));
        drop(syncs_held);
    });
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 0), (WRITE_1, 0), (SYNC_1, 0)]);
    assert!(is_visible(&rig, "durable") && is_visible(&rig, "weaker"));
}

#[test]
fn a_group_takes_one_record_one_sync_and_one_swap() {
    let rig = Rig::anchored();
    let requests = ["a", "b", "c"].map(|key| put_request(key, b"value"));
    let outcomes = commit_as_one_group(&rig, &requests, Anchored);

    let sequences: Vec<_> = outcomes.into_iter().map(|outcome| outcome.unwrap().0).collect();
    assert_eq!(sequences, [1, 2, 3]);
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 0), (SYNC_1, 0), (Swap { sequence: 3 }, 0)]);
}

#[test]
fn a_condition_sees_the_earlier_commits_of_its_group_and_refuses_only_its_own() {
    let rig = Rig::new();
    let mut requests = ["a", "refused", "c"].map(|key| put_request(key, b"value"));
    requests[1].require(KeyspaceId::DEFAULT, b"a", None).unwrap();
    let outcomes = commit_as_one_group(&rig, &requests, Os);

    let outcomes: Vec<_> =
        outcomes.into_iter().map(|outcome| outcome.map_err(|e| e.kind())).collect();
    assert_eq!(outcomes, [Ok(Sequence(1)), Err(ErrorKind::Conflict), Ok(Sequence(2))]);
    assert!(!is_visible(&rig, "refused"));
}

#[test]
fn a_failed_sync_hides_its_commit_and_fails_the_store_for_writes_only() {
    let rig = Rig::new();
    put(&rig, "earlier", Os).unwrap();
    rig.world.fails_syncs.store(true, Relaxed);
    assert_eq!(kind_of(put(&rig, "unsynced", Disk)), ErrorKind::Indeterminate);

    rig.world.fails_syncs.store(false, Relaxed);
    rig.world.take_calls();
    assert_eq!(kind_of(put(&rig, "later", Os)), ErrorKind::Io);
    assert_eq!(rig.world.take_calls(), []);
    assert!(is_visible(&rig, "earlier") && !is_visible(&rig, "unsynced"));
}

#[test]
fn an_outage_of_the_anchor_hides_its_commit_and_refuses_later_ones_unwritten() {
    let rig = Rig::anchored();
    rig.world.is_anchor_down.store(true, Relaxed);
    assert_eq!(kind_of(put(&rig, "a", Anchored)), ErrorKind::Indeterminate);
    assert_eq!(kind_of(put(&rig, "b", Os)), ErrorKind::Unavailable);
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 0), (SYNC_1, 0)]);
    assert!(!is_visible(&rig, "a"));

    rig.world.is_anchor_down.store(false, Relaxed);
    rig.committer().anchor_recent().unwrap();
    assert_eq!(rig.world.take_calls(), [(Swap { sequence: 1 }, 0)]);
    assert!(is_visible(&rig, "a") && !is_visible(&rig, "b"));
}

#[test]
fn weaker_commits_go_on_in_an_outage_if_no_anchored_one_is_waiting() {
    let rig = Rig::anchored();
    rig.world.is_anchor_down.store(true, Relaxed);
    assert_eq!(kind_of(rig.committer().confirm_claim()), ErrorKind::Unavailable);
    put(&rig, "a", Disk).unwrap();
    assert!(is_visible(&rig, "a"));
}

#[test]
fn a_later_swap_never_names_an_earlier_commit() {
    let rig = Rig::anchored();
    put(&rig, "a", Anchored).unwrap();
    put(&rig, "unsynced", Os).unwrap();
    rig.world.take_calls();
    rig.committer().renew_anchor().unwrap();
    assert_eq!(rig.world.take_calls(), [(Swap { sequence: 1 }, 2)]);
}

#[test]
fn another_writers_claim_ends_reads_too() {
    let rig = Rig::anchored();
    put(&rig, "a", Anchored).unwrap();
    let _rival = rig.world.claim_anchor();
    assert_eq!(kind_of(put(&rig, "b", Anchored)), ErrorKind::Fenced);
    assert_eq!(
        kind_of(rig.env.tree.fetch::<KeyOnly>(KeyspaceId::DEFAULT, b"a").map(drop)),
        ErrorKind::Fenced
    );
}

#[test]
fn a_wal_is_synced_before_its_successor_is_written() {
    let rig = Rig::with_write_buffer(4 << 10);
    put_large(&rig, "a").unwrap();
    put_large(&rig, "b").unwrap();
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 0), (SYNC_1, 1), (WRITE_2, 1)]);
    assert!(is_visible(&rig, "a") && is_visible(&rig, "b"));
}

#[test]
fn with_both_write_buffers_full_a_commit_waits_for_the_flush_and_shares_its_failure() {
    let rig = Rig::with_write_buffer(4 << 10);
    put_large(&rig, "a").unwrap();
    put_large(&rig, "b").unwrap();
    rig.world.take_calls();

    rig.world.fails_flushes.store(true, Relaxed);
    assert_eq!(kind_of(put_large(&rig, "c")), ErrorKind::Unavailable);
    assert_eq!(rig.world.take_calls(), []);

    rig.world.fails_flushes.store(false, Relaxed);
    assert_eq!(put_large(&rig, "c").unwrap(), Sequence(3));
    let calls = [(Flush, 2), (Call::Sync { wal: 2 }, 2), (Write { wal: 3 }, 2)];
    assert_eq!(rig.world.take_calls(), calls);
    assert_eq!(rig.env.tree.counters.stalls.get(), 2);
}

#[test]
fn after_a_full_disk_the_failed_commit_is_flushed_before_it_is_visible_or_followed() {
    let rig = Rig::new();
    put(&rig, "a", Os).unwrap();
    rig.world.is_disk_full.store(true, Relaxed);
    assert_eq!(kind_of(put(&rig, "b", Os)), ErrorKind::Indeterminate);
    assert!(!is_visible(&rig, "b"));
    rig.world.take_calls();

    rig.world.is_disk_full.store(false, Relaxed);
    assert_eq!(put(&rig, "c", Os).unwrap(), Sequence(3));
    assert_eq!(rig.world.take_calls(), [(SYNC_1, 1), (Flush, 1), (WRITE_2, 2)]);
    assert_eq!(rig.env.tree.snapshots.held(), []);
}

#[test]
fn a_commit_in_the_manifest_follows_a_flush_and_is_anchored_before_it_is_visible() {
    let rig = Rig::anchored();
    put(&rig, "a", Anchored).unwrap();
    rig.world.take_calls();

    drop_some_keyspace(&rig).unwrap();
    let calls = [(Flush, 1), (ManifestEdit, 1), (Swap { sequence: 2 }, 1), (InstallVersion, 1)];
    assert_eq!(rig.world.take_calls(), calls);
    assert_eq!(rig.env.tree.visible(), Sequence(2));
    assert_eq!(put(&rig, "b", Os).unwrap(), Sequence(3));
}

#[test]
fn the_sequence_of_a_failed_commit_in_the_manifest_is_reused_only_in_a_new_epoch() {
    let rig = Rig::new();
    rig.world.is_disk_full.store(true, Relaxed);
    assert_eq!(kind_of(drop_some_keyspace(&rig)), ErrorKind::Indeterminate);

    rig.world.is_disk_full.store(false, Relaxed);
    assert_eq!(put(&rig, "a", Os).unwrap(), Sequence(1));
    assert_eq!(rig.world.take_calls(), [(BeginEpoch, 0), (WRITE_2, 0)]);
}

#[test]
fn an_epoch_begins_after_a_flush_and_is_anchored() {
    let rig = Rig::anchored();
    put(&rig, "a", Anchored).unwrap();
    rig.world.take_calls();
    rig.committer().begin_epoch(None).unwrap();
    assert_eq!(rig.world.take_calls(), [(Flush, 1), (BeginEpoch, 1), (Swap { sequence: 1 }, 1)]);
}

#[test]
fn a_close_syncs_buffered_commits_and_refuses_later_ones() {
    let rig = Rig::new();
    put(&rig, "a", Buffered).unwrap();
    let last_memtables = rig.committer().close(|| {}).unwrap();

    assert_eq!(last_memtables.last_sequence, Sequence(1));
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 1), (SYNC_1, 1)]);
    assert_eq!(kind_of(put(&rig, "b", Os)), ErrorKind::Closed);
}

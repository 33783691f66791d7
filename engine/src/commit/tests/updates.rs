//! Updates and increments share their syncs, and no answer gets ahead of what it has read.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::fake::Call::Swap;
use super::fake::Rig;
use super::{SYNC_1, WRITE_1, is_visible, kind_of, put, put_request, spin_until};
use crate::commit::Target;
use crate::options::Durability::{Anchored, Buffered};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;

const HOT: Target = Target { keyspace: KeyspaceId::DEFAULT, key: b"hot" };

type Call = fn(&Rig) -> Result<()>;

/// Calls that write nothing if the hot key holds text, and the kind of error that they then return.
const UNWRITTEN: [(Call, Option<ErrorKind>); 4] = [
    (|rig| rig.committer().increment(HOT, 1).map(drop), Some(ErrorKind::InvalidInput)),
    (fail_an_update, Some(ErrorKind::Undecodable)),
    (delete_an_absent_key, None),
    (require_absence, Some(ErrorKind::Conflict)),
];

fn fail_an_update(rig: &Rig) -> Result<()> {
    let own_error = Error::new(ErrorKind::Undecodable, "not this value");
    rig.committer().update(HOT, |_| Err(own_error)).map(drop)
}

fn delete_an_absent_key(rig: &Rig) -> Result<()> {
    rig.committer().update(Target { key: b"absent", ..HOT }, |_| Ok(None)).map(drop)
}

fn require_absence(rig: &Rig) -> Result<()> {
    let mut request = put_request("other", b"value");
    request.require(HOT.keyspace, HOT.key, None)?;
    rig.committer().commit_request(&request, Anchored).map(drop)
}

/// Puts text into the hot key, and stops before the group is written.
fn stage_text(rig: &Rig) {
    let request = put_request("hot", b"value");
    let context = rig.committer().context;
    let mut writer = rig.pipeline.writer.lock();
    writer.as_mut().unwrap().stage(context, request.mutations(), &[], Anchored).unwrap();
}

fn wait_until_written(rig: &Rig, sequence: u64) {
    spin_until(|| rig.committer().context.publisher.wal.written.get() == Sequence(sequence));
}

#[test]
fn queued_increments_take_one_record_one_sync_and_one_swap() {
    let rig = Rig::anchored();
    let sums: Vec<_> = thread::scope(|scope| {
        let writer = rig.pipeline.writer.lock();
        let mut threads = Vec::new();
        for delta in [5, i64::MAX, -2] {
            let rig = &rig;
            threads.push(scope.spawn(move || rig.committer().increment(HOT, delta).ok()));
            spin_until(|| rig.pipeline.queue.lock().len() == threads.len());
        }
        drop(writer);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(sums, [Some(5), None, Some(3)]);
    assert_eq!(rig.world.take_calls(), [(WRITE_1, 0), (SYNC_1, 0), (Swap { sequence: 2 }, 0)]);
}

#[test]
fn updates_build_on_each_other_during_a_sync_and_none_is_answered_before_it() {
    let rig = Rig::anchored();
    let append = || {
        let longer = |old: Option<&[u8]>| Bytes::from([old.unwrap_or_default(), b"x"].concat());
        rig.committer().update::<Error>(HOT, |old| Ok(Some(longer(old)))).unwrap().unwrap().len()
    };
    let lengths: Vec<_> = thread::scope(|scope| {
        let syncs_held = rig.world.hold_syncs();
        let mut threads = Vec::new();
        for count in 1..=8 {
            threads.push(scope.spawn(append));
            wait_until_written(&rig, count);
        }
        assert!(threads.iter().all(|thread| !thread.is_finished()));
        assert!(!is_visible(&rig, "hot"));
        drop(syncs_held);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(lengths, [1, 2, 3, 4, 5, 6, 7, 8]);

    let calls = rig.world.take_calls();
    assert!(calls.iter().filter(|(call, _)| *call == SYNC_1).count() <= 2, "{calls:?}");
    assert!(calls.iter().filter(|(call, _)| matches!(call, Swap { .. })).count() <= 2, "{calls:?}");
}

#[test]
fn an_update_that_writes_nothing_first_makes_a_weaker_commit_durable() {
    for (call, error) in &UNWRITTEN[..3] {
        let rig = Rig::anchored();
        put(&rig, "hot", Buffered).unwrap();
        assert_eq!(call(&rig).err().map(|error| error.kind()), *error);
        assert_eq!(rig.world.take_calls(), [(WRITE_1, 1), (SYNC_1, 1), (Swap { sequence: 1 }, 1)]);

        assert_eq!(call(&rig).err().map(|error| error.kind()), *error);
        assert_eq!(rig.world.take_calls(), []);
    }
}

#[test]
fn an_answer_that_rests_on_a_commit_that_is_not_anchored_gives_way_to_that_failure() {
    for (call, _) in UNWRITTEN {
        let rig = Rig::anchored();
        rig.world.is_anchor_down.store(true, Relaxed);
        stage_text(&rig);

        let error = call(&rig).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("nothing was written"), "{error}");
    }
}

#[test]
fn an_answer_that_rests_on_a_commit_that_is_not_written_gives_way_to_that_failure() {
    for (call, _) in UNWRITTEN {
        let rig = Rig::anchored();
        rig.world.is_disk_full.store(true, Relaxed);
        stage_text(&rig);
        assert_eq!(kind_of(call(&rig)), ErrorKind::Io);
    }
}

#[test]
fn a_failed_sync_gives_no_sum_and_no_later_closure_runs() {
    let rig = Rig::anchored();
    rig.world.fails_syncs.store(true, Relaxed);
    assert_eq!(kind_of(rig.committer().increment(HOT, 1)), ErrorKind::Indeterminate);
    let later = rig.committer().update(HOT, |_| panic!("it has seen a commit that may be lost"));
    assert_eq!(kind_of(later), ErrorKind::Io);
}

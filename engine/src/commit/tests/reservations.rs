//! Who waits for a reservation, in which order, and what ends the wait.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use sealstone_platform::{Error, ErrorKind, Result};

use super::fake::Rig;
use super::{commit_as_one_group, is_visible, kind_of, put, put_request, spin_until};
use crate::commit::{Footprint, Target, Ticket};
use crate::options::Durability::{Disk, Os};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::Span;

fn keys(key: &str) -> Footprint {
    Footprint::of([(KeyspaceId::DEFAULT, Span::of_key(key.as_bytes()))])
}

/// It has no deadline, so it holds others back until it is dropped.
fn reserve<'a>(rig: &'a Rig, read: &str, written: &str) -> Ticket<'a> {
    let ticket = rig.committer().take_ticket();
    rig.committer().reserve(&ticket, keys(read), keys(written)).unwrap();
    ticket
}

fn wait_for_waiters(rig: &Rig, count: usize) {
    spin_until(|| rig.pipeline.reservations.waiting() == count);
}

#[test]
fn every_kind_of_commit_waits_for_a_reservation_of_its_key() {
    const HOT: Target = Target { keyspace: KeyspaceId::DEFAULT, key: b"hot" };
    let commits: [fn(&Rig) -> Result<()>; 4] = [
        |rig| put(rig, "hot", Os).map(drop),
        |rig| rig.committer().increment(HOT, 1).map(drop),
        |rig| rig.committer().update(HOT, |_| Ok(Some("new".into()))).map(drop),
        |rig| {
            let _turn = rig.committer().wait_to_write(keys("hot"))?;
            put(rig, "hot", Os).map(drop)
        },
    ];
    for commit in commits {
        let rig = Rig::new();
        thread::scope(|scope| {
            let ticket = reserve(&rig, "hot", "hot");
            scope.spawn(|| commit(&rig).unwrap());
            wait_for_waiters(&rig, 1);
            assert!(!is_visible(&rig, "hot"));
            drop(ticket);
        });
        assert!(is_visible(&rig, "hot"));
    }
}

#[test]
fn a_group_goes_on_without_its_commit_that_is_held_back() {
    let rig = Rig::new();
    let requests = ["a", "hot", "c"].map(|key| put_request(key, b"value"));
    let outcomes = thread::scope(|scope| {
        let ticket = reserve(&rig, "hot", "hot");
        let group = scope.spawn(|| commit_as_one_group(&rig, &requests, Os));
        spin_until(|| is_visible(&rig, "c"));
        assert!(!is_visible(&rig, "hot"));
        drop(ticket);
        group.join().unwrap()
    });
    let sequences: Vec<_> = outcomes.into_iter().map(|outcome| outcome.unwrap().0).collect();
    assert_eq!(sequences, [1, 3, 2]);
}

#[test]
fn neither_the_holder_nor_work_on_other_keys_waits() {
    let rig = Rig::new();
    let _ticket = reserve(&rig, "shared", "own");
    thread::scope(|scope| {
        scope.spawn(|| put(&rig, "other", Os).unwrap());
        scope.spawn(|| drop(reserve(&rig, "shared", "another")));
    });
    assert_eq!(put(&rig, "shared", Os).unwrap(), Sequence(2));
}

#[test]
fn turns_come_in_the_order_of_tickets_and_a_retry_keeps_its_place() {
    let rig = &Rig::new();
    let order = &Mutex::new(Vec::new());
    thread::scope(|scope| {
        let first = reserve(rig, "hot", "hot");
        for number in 1..=5 {
            scope.spawn(move || {
                let _ticket = reserve(rig, "hot", "hot");
                order.lock().unwrap().push(number);
            });
            wait_for_waiters(rig, number);
        }
        rig.committer().reserve(&first, Footprint::everything(), keys("hot")).unwrap();
        put(rig, "hot", Os).unwrap();
        order.lock().unwrap().push(0);
    });
    assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_turn_begins_once_the_staged_commits_are_visible() {
    let rig = Rig::new();
    let request = put_request("hot", b"value");
    let context = rig.committer().context;
    let mut writer = rig.pipeline.writer.lock();
    writer.as_mut().unwrap().stage(context, request.mutations(), &[], Disk).unwrap();
    drop(writer);

    let _ticket = reserve(&rig, "hot", "hot");
    assert!(is_visible(&rig, "hot"));
    assert_eq!(context.publisher.wal.synced.get(), Sequence(1));
}

#[test]
fn a_reservation_lapses_at_its_deadline() {
    let rig = Rig::new();
    let ticket = reserve(&rig, "hot", "hot");
    thread::scope(|scope| {
        scope.spawn(|| put(&rig, "hot", Os).unwrap());
        wait_for_waiters(&rig, 1);
        assert!(!ticket.has_lapsed());
        ticket.set_deadline(Some(Instant::now()));
    });
    assert!(ticket.has_lapsed());
}

#[test]
fn a_store_that_fails_or_closes_ends_every_wait() {
    for kind in [ErrorKind::Io, ErrorKind::Closed] {
        let rig = Rig::new();
        let _ticket = reserve(&rig, "hot", "hot");
        thread::scope(|scope| {
            let waiter = scope.spawn(|| put(&rig, "hot", Os));
            wait_for_waiters(&rig, 1);
            let cause = Error::new(kind, "it is over");
            match kind {
                ErrorKind::Closed => rig.env.tree.close(cause),
                _ => rig.env.tree.fail(&cause),
            }
            assert_eq!(kind_of(waiter.join().unwrap()), kind);
        });
    }
}

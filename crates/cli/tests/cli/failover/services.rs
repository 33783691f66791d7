//! Failover between real processes, with etcd and MinIO.

use std::time::Instant;

use fastrand::Rng;
use sealstone_testkit::eventually;
use sealstone_testkit::linearizability::{Clients, Command, History, Key, WriterConnection};
use sealstone_testkit::resp::Client;
use sealstone_testkit::seeds::for_each_seed;

use super::group::{Group, Member};
use crate::running_server::harness::get;

const AUTOMATIC: &str = "--failover-after 1s";
const WRITES_PER_PHASE: usize = 100;
/// The clients' threads do not use it.
const PROBE: Key = Key(100);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    CutFromAnchor,
    CutFromBucket,
    /// Another server is promoted while the writer is at work.
    Promotion,
}

fn acknowledges_a_write(member: &Member, history: &History) -> bool {
    let connection = WriterConnection::open(&member.socket);
    connection.and_then(|mut writer| writer.call(history, PROBE, Command::Increment)).is_some()
}

fn inflict(fault: Fault, group: &mut Group, writer: usize) {
    let member = &mut group.members[writer];
    match fault {
        Fault::Kill => member.process.kill(),
        Fault::Freeze => member.process.freeze(),
        Fault::CutFromAnchor => member.to_anchor.partition(true),
        Fault::CutFromBucket => member.to_bucket.as_ref().unwrap().partition(true),
        Fault::Promotion => {
            let successor = (writer + 1) % group.members.len();
            group.scratch.ok(&format!("promote {}", Group::as_admin(successor)));
        }
    }
}

fn repair(fault: Fault, group: &mut Group, index: usize) {
    let member = &group.members[index];
    assert!(!member.process.log().contains("tampered with"));
    match fault {
        Fault::Kill => group.members[index] = group.start(index, AUTOMATIC),
        Fault::Freeze => member.process.thaw(),
        Fault::CutFromAnchor => member.to_anchor.partition(false),
        Fault::CutFromBucket => member.to_bucket.as_ref().unwrap().partition(false),
        Fault::Promotion => {}
    }
    group.members[index].wait_until_healthy_standby();
}

/// Each fault hits the writer. It lasts until another server has taken over, and has acknowledged many writes.
fn check_history(mut group: Group, faults: &[Fault], seed: u64) {
    for _ in 0..3 {
        group.add(AUTOMATIC);
    }
    let sockets = Vec::from_iter(group.members.iter().map(|member| member.socket.clone()));
    let clients = Clients::start(&sockets, seed);
    let history = &*clients.history;

    let mut faults = faults.repeat(2);
    Rng::with_seed(seed).shuffle(&mut faults);
    for fault in faults {
        history.wait_for_writes(WRITES_PER_PHASE);
        let old = group.writer();
        let began = Instant::now();
        inflict(fault, &mut group, old);
        eventually(|| {
            let mut others = (0..group.members.len()).filter(|index| *index != old);
            others.any(|index| acknowledges_a_write(&group.members[index], history))
        });
        println!("{fault:?}: another server acknowledged a write after {:.2?}", began.elapsed());

        history.wait_for_writes(WRITES_PER_PHASE);
        repair(fault, &mut group, old);
    }

    let writer = group.writer();
    assert!(acknowledges_a_write(&group.members[writer], history));
    let history = clients.finish(&sockets[writer]);
    println!("{:?}", history.counts());
    history.assert_linearizable();
    group.scratch.ok(&format!("verify {}", Group::as_admin(writer)));
}

#[test]
#[ignore = "needs MinIO and etcd"]
fn histories_in_a_bucket_are_linearizable() {
    use Fault::{CutFromAnchor, CutFromBucket, Freeze, Kill, Promotion};
    let faults = [Kill, Freeze, CutFromAnchor, CutFromBucket, Promotion];
    for_each_seed(1, |seed| check_history(Group::in_bucket(), &faults, seed));
}

#[test]
#[ignore = "needs etcd"]
fn histories_in_a_shared_directory_are_linearizable() {
    use Fault::{CutFromAnchor, Freeze, Kill, Promotion};
    let faults = [Kill, Freeze, CutFromAnchor, Promotion];
    for_each_seed(1, |seed| check_history(Group::in_directory(), &faults, seed));
}

#[test]
#[ignore = "needs MinIO and etcd"]
fn the_check_catches_a_stale_read_from_a_deposed_server_without_failover() {
    let mut group = Group::in_bucket();
    let history = History::default();
    let mut start_and_write = |value| {
        group.add("--anchor-check-interval 1h");
        let mut connection = WriterConnection::open(&group.members.last().unwrap().socket).unwrap();
        connection.call(&history, PROBE, Command::Set(value)).unwrap();
        connection
    };
    let mut deposed = start_and_write(1);
    start_and_write(2);
    assert!(history.is_linearizable());

    assert_eq!(deposed.call(&history, PROBE, Command::Get).unwrap(), "1");
    assert!(!history.is_linearizable());
}

#[test]
#[ignore = "needs etcd"]
fn an_operator_moves_the_writer_by_command() {
    let mut group = Group::in_directory();
    group.add("--standby");
    group.add("--standby");
    let [first, second] = &group.members[..] else { unreachable!() };
    assert_eq!(group.writer(), 0);
    first.client().expect("HSET stock limes 12 => :1");
    second.client().expect(
        "SEALSTONE.FRESH => +OK
         HGET stock limes => 12
         HINCRBY stock limes 1 => -READONLY",
    );
    assert_eq!(get(&second.process, "/health").0, 200);
    group.scratch.fails(
        &format!("compact {}", Group::as_admin(1)),
        6,
        "is a standby; send compact",
    );

    assert_eq!(group.scratch.json(&format!("promote {}", Group::as_admin(1)))["role"], "writer");
    second.client().expect("HINCRBY stock limes 1 => :13");
    first.wait_until_healthy_standby();
    assert_eq!(group.writer(), 1);
    assert!(first.process.log().contains("another writer has fenced this one"));
    // The password is still demanded.
    Client::connect(&first.socket).expect("GET k => -NOAUTH");
    first.client().expect("HGET stock limes => 13");

    // A standby follows a rotation that keeps its key.
    group.scratch.ok("keygen new.key");
    let as_admin = Group::as_admin(1);
    group.scratch.ok(&format!("key rotate --keep-current --new-key-file new.key {as_admin}"));
    group.members[1].process.kill();
    group.scratch.ok(&format!("promote {}", Group::as_admin(0)));
    group.members[0].client().expect("HINCRBY stock limes 1 => :14");
}

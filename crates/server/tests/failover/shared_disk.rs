//! Failover in a directory, beside programs that know nothing of it.

use sealstone::{Db, ErrorKind};
use sealstone_testkit::{key, refusal};

use crate::cluster::{Cluster, STEPS_PER_TIMEOUT};

#[test]
fn the_writer_and_an_ordinary_writer_lock_each_other_out() {
    let (cluster, dir) = Cluster::in_directory();
    let open = || Db::builder().anchor(cluster.anchor.clone()).open(dir.path(), &key());
    let first = cluster.start("first");
    assert_eq!(refusal(open()), ErrorKind::Locked);
    assert!(dir.path().join(".sealstone.lock").exists());
    first.failover.leave().unwrap();

    let ordinary = open().unwrap();
    let second = cluster.start("second");
    second.take_steps(10 * STEPS_PER_TIMEOUT);
    assert_eq!(refusal(second.failover.promote()), ErrorKind::Locked);
    ordinary.put("k", "v").unwrap();

    ordinary.close().unwrap();
    second.step_until_writer();
    second.client().expect("GET k => v");
}

#[test]
fn a_deposed_writer_that_cannot_reach_the_anchor_is_fenced_by_the_directory() {
    let (cluster, _dir) = Cluster::in_directory();
    let first = cluster.start("first");
    let second = cluster.start("second");
    first.to_anchor.cut();
    second.step_until_writer();

    first.take_steps(1);
    assert!(!first.is_writer());
    assert_eq!(first.server.status().fenced, 1);
}

#[test]
fn a_reader_does_not_take_the_writers_compaction_for_tampering() {
    let (cluster, dir) = Cluster::in_directory();
    let node = cluster.start("writer");
    let writer = node.server.db().unwrap();
    writer.put("k", "old").unwrap();
    writer.flush().unwrap();
    let builder = Db::builder().anchor(cluster.anchor.clone()).read_only(true);
    let reader = builder.open(dir.path(), &key()).unwrap();

    writer.put("k", "new").unwrap();
    writer.compact().unwrap();
    node.failover.leave().unwrap();
    assert_eq!(refusal(reader.get("k")), ErrorKind::Unavailable);
}

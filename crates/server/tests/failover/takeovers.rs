//! Who becomes the writer, and when.

use sealstone::{Anchor, ErrorKind};
use sealstone_testkit::fakes::Stage;
use sealstone_testkit::{eventually, refusal};

use crate::cluster::{Cluster, STEPS_PER_TIMEOUT, TIMEOUT};
use crate::log::logged_by;

const MANY_STEPS: usize = 10 * STEPS_PER_TIMEOUT;

#[test]
fn a_standby_serves_reads_and_takes_over_on_command() {
    let cluster = Cluster::new();
    let first = cluster.try_start("first", None).unwrap();
    let second = cluster.try_start("second", None).unwrap();
    first.client().expect("RPUSH list a b => :2");

    let mut client = second.client();
    client.expect(
        "SEALSTONE.FRESH => +OK
         LRANGE list 0 -1 => [a b]
         RPUSH list c => -READONLY",
    );
    second.take_steps(MANY_STEPS);
    assert!(client.call("ROLE").starts_with("[slave"));

    second.failover.promote().unwrap();
    assert!(client.call("ROLE").starts_with("[master"));
    client.expect("RPUSH list c => :3");
}

#[test]
fn a_deposed_writer_answers_nothing_stale_and_becomes_a_standby() {
    let cluster = Cluster::new();
    let first = cluster.start("first");
    let second = cluster.start("second");
    let mut old_client = first.client();
    old_client.expect("SET k old => +OK");
    second.failover.promote().unwrap();
    second.client().expect("SET k new => +OK");

    old_client.expect("GET k => -FENCED\nSET k lost => -FENCED");
    assert_eq!(first.alarm(), Some(ErrorKind::Fenced));
    first.take_steps(1);
    assert!(!first.is_writer() && first.server.status().is_replica);
    assert_eq!(first.alarm(), None);

    // The client took this connection for one to the writer.
    assert_eq!(old_client.try_call(["GET", "k"]), None);
    first.client().expect("GET k => new\nSET k lost => -READONLY");
}

#[test]
fn promoting_a_writer_changes_nothing_unless_it_has_been_deposed() {
    let cluster = Cluster::new();
    let first = cluster.start("first");
    let second = cluster.start("second");
    let mut client = first.client();
    first.failover.promote().unwrap();
    client.expect("INCR n => :1");

    second.failover.promote().unwrap();
    second.client().expect("INCR n => :2");
    first.failover.promote().unwrap();
    first.client().expect("INCR n => :3");
}

#[test]
fn a_standby_takes_over_from_a_silent_writer_and_not_from_an_idle_one() {
    let cluster = Cluster::new();
    let first = cluster.start("first");
    let second = cluster.start("second");
    first.client().expect("SET k v => +OK");
    for _ in 0..MANY_STEPS {
        first.take_steps(1);
        second.take_steps(STEPS_PER_TIMEOUT);
        assert!(!second.is_writer());
    }

    first.take_steps(1);
    first.kill();
    assert_eq!(second.step_until_writer(), 1 + STEPS_PER_TIMEOUT);
    second.client().expect("GET k => v");

    let restarted = cluster.start("first");
    restarted.take_steps(1);
    restarted.client().expect("SET k w => -READONLY");
    second.client().expect("SET k w => +OK");
}

#[test]
fn a_standby_waits_for_the_writers_timeout_if_that_is_longer() {
    let cluster = Cluster::new();
    let _first = cluster.try_start("first", Some(3 * TIMEOUT)).unwrap();
    assert_eq!(cluster.start("second").step_until_writer(), 3 * STEPS_PER_TIMEOUT);
}

#[test]
fn an_outage_of_the_anchor_deposes_nobody() {
    let cluster = Cluster::new();
    let first = cluster.start("first");
    let second = cluster.start("second");
    second.take_steps(STEPS_PER_TIMEOUT - 1);
    for node in [&first, &second] {
        node.to_anchor.cut();
        node.take_steps(MANY_STEPS);
    }
    first.client().expect("GET k => -UNAVAILABLE");

    first.heal();
    second.heal();
    second.take_steps(STEPS_PER_TIMEOUT);
    assert!(!second.is_writer());
    eventually(|| first.client().call("SET k v") == "+OK");
}

#[test]
fn a_writer_that_loses_the_storage_is_replaced() {
    let cluster = Cluster::new();
    let first = cluster.start("first");
    let second = cluster.start("second");
    first.to_storage.cut();
    first.take_steps(MANY_STEPS);
    assert!(!first.is_writer());
    first.client().expect("ROLE => -UNAVAILABLE");

    second.step_until_writer();
    second.client().expect("SET k v => +OK");
    first.heal();
    first.take_steps(1);
    first.client().expect("GET k => v");
}

#[test]
fn a_takeover_that_fails_is_tried_again() {
    let cluster = Cluster::new();
    drop(cluster.start("first"));
    let second = cluster.start("second");

    let before = cluster.anchor.read().unwrap();
    second.to_storage.cut();
    second.take_steps(MANY_STEPS);
    assert_eq!(refusal(second.failover.promote()), ErrorKind::Unavailable);
    assert_eq!(cluster.anchor.read().unwrap(), before);

    // This time it fails after its claim.
    second.to_storage.set_rule(|stage| stage != Stage::Before("append"));
    second.take_steps(MANY_STEPS);
    assert_ne!(cluster.anchor.read().unwrap(), before);
    second.client().expect("GET k => $-1\nSET k v => -READONLY");

    second.heal();
    second.step_until_writer();
    second.client().expect("SET k v => +OK");
}

#[test]
fn of_two_standbys_that_find_the_writer_silent_one_takes_over() {
    let cluster = Cluster::new();
    drop(cluster.start("first"));
    let slow = cluster.start("slow");
    let fast = cluster.start("fast");

    let rival = fast.failover.clone();
    slow.to_storage.once_at(Stage::Before("lock"), move || rival.promote().unwrap());
    let log = logged_by(|| slow.take_steps(STEPS_PER_TIMEOUT));
    assert!(log.contains("stays a standby") && !log.contains("has failed"), "{log}");
    assert!(fast.is_writer() && !slow.is_writer());
    fast.client().expect("SET k v => +OK");
    assert_eq!(slow.alarm(), None);
}

#[test]
fn each_claim_that_comes_to_nothing_doubles_the_wait() {
    for claim_count in 0..4 {
        let cluster = Cluster::new();
        drop(cluster.start("first"));
        let slow = cluster.start("slow");
        let watcher = cluster.start("watcher");
        slow.to_storage.set_rule(|stage| stage != Stage::Before("append"));
        for _ in 0..claim_count {
            slow.failover.promote().unwrap_err();
            watcher.take_steps(1);
        }
        assert_eq!(watcher.step_until_writer(), STEPS_PER_TIMEOUT << claim_count);
    }
}

#[test]
fn a_takeover_that_has_lost_the_anchor_leaves_the_winner_alone() {
    // The slow one stalls after its claim, and after it has chosen its number.
    for stall in [Stage::After("swap"), Stage::Before("create_table")] {
        let cluster = Cluster::new();
        drop(cluster.start("first"));
        let slow = cluster.start("slow");
        let fast = cluster.start("fast");

        let rival = fast.failover.clone();
        let link = if stall == Stage::After("swap") { &slow.to_anchor } else { &slow.to_storage };
        link.once_at(stall, move || rival.promote().unwrap());
        assert_eq!(refusal(slow.failover.promote()), ErrorKind::Fenced);
        fast.client().expect("SET k v => +OK");
        assert_eq!(slow.alarm(), None);
    }
}

#[test]
fn the_winner_takes_the_next_number_if_a_loser_has_just_taken_its_own() {
    let cluster = Cluster::new();
    drop(cluster.start("first"));
    let winner = cluster.start("winner");
    let storage = cluster.storage.clone();
    winner.to_storage.once_at(Stage::Before("create_table"), move || {
        storage.create_table(".sealstone.writer-2").unwrap().finish().unwrap();
    });
    winner.failover.promote().unwrap();
    assert!(cluster.storage.open(".sealstone.writer-3").is_ok());
}

/// That is what a takeover that has lost the anchor does in a bucket.
#[test]
fn a_writer_that_only_the_storage_has_fenced_opens_the_store_again() {
    let cluster = Cluster::new();
    let writer = cluster.try_start("writer", None).unwrap();
    let mut client = writer.client();
    client.expect("INCR n => :1");
    cluster.storage.delete(".sealstone.writer-1").unwrap();
    client.expect("INCR n => -FENCED");

    writer.take_steps(1);
    assert!(writer.is_writer());
    assert_eq!(writer.alarm(), None);
    writer.client().expect("INCR n => :2");
}

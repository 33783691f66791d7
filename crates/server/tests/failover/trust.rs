//! Set-ups that are refused, and stores that must not be taken over.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use sealstone::{Anchor, Durability, ErrorKind};
use sealstone_server::failover::Failover;
use sealstone_testkit::fakes::WearingAnchor;
use sealstone_testkit::{assert_refused, folder, refusal};

use crate::cluster::{Cluster, STEPS_PER_TIMEOUT, TIMEOUT, new_server};
use crate::network::Link;

#[test]
fn an_anchor_that_wears_out_and_a_tiny_timeout_are_refused() {
    let cluster = Cluster::new();
    let server = new_server();
    let mut site = cluster.site(&server, &Link::default());
    site.anchor = Arc::new(WearingAnchor::new(TIMEOUT));
    assert_refused(Failover::join(server, site, None), ErrorKind::InvalidInput, "wears out");

    let hasty = cluster.try_start("hasty", Some(Duration::ZERO));
    assert_refused(hasty, ErrorKind::InvalidInput, "at least 100ms");
    assert!(cluster.storage.list().unwrap().is_empty());
}

#[test]
fn every_commit_is_anchored_whatever_the_builder_says() {
    let mut cluster = Cluster::new();
    cluster.builder = cluster.builder.durability(Durability::Os);
    let writer = cluster.start("writer");
    assert_eq!(writer.server.db().unwrap().durability().unwrap(), Durability::Anchored);
}

#[test]
fn a_store_that_is_rolled_back_raises_the_alarm_even_if_its_anchor_is_too() {
    let (cluster, dir) = Cluster::in_directory();
    let first = cluster.start("first");
    let second = cluster.start("second");
    let old_files = folder::image(dir.path());
    let old_entry = cluster.anchor.read().unwrap().unwrap();
    first.client().expect("SET spent yes => +OK");
    second.take_steps(1);
    first.kill();

    let assert_is_refused = || {
        second.take_steps(10 * STEPS_PER_TIMEOUT);
        assert_eq!(second.alarm(), Some(ErrorKind::Rollback));
        assert_eq!(refusal(second.failover.promote()), ErrorKind::Rollback);
        assert!(!second.is_writer());
    };
    folder::write(dir.path(), &old_files);
    assert_is_refused();

    let version = cluster.anchor.read().unwrap().map(|entry| entry.version);
    cluster.anchor.swap(version, &old_entry.value).unwrap().unwrap();
    assert_is_refused();
}

#[test]
fn tampering_raises_an_alarm_that_outlasts_a_takeover() {
    let (cluster, dir) = Cluster::in_directory();
    let first = cluster.start("first");
    let second = cluster.start("second");
    first.server.db().unwrap().flush().unwrap();
    first.kill();

    let (table, bytes) =
        folder::image(dir.path()).into_iter().find(|(name, _)| name.ends_with(".table")).unwrap();
    fs::write(dir.path().join(&table), &bytes[1..]).unwrap();
    second.take_steps(10 * STEPS_PER_TIMEOUT);
    assert!(!second.is_writer());
    assert_eq!(second.alarm(), Some(ErrorKind::Tampered));

    fs::write(dir.path().join(&table), bytes).unwrap();
    second.step_until_writer();
    assert_eq!(second.alarm(), Some(ErrorKind::Tampered));
}

#[test]
fn a_standby_goes_on_after_the_loss_of_a_commit_that_was_never_anchored() {
    let (cluster, dir) = Cluster::in_directory();
    let first = cluster.start("first");
    let second = cluster.start("second");
    let anchored_files = folder::image(dir.path());

    first.to_anchor.cut();
    let db = first.server.db().unwrap();
    db.batch().put("k", "unanchored").durability(Durability::Disk).commit().unwrap();
    db.flush().unwrap();
    let mut client = second.client();
    client.expect("SEALSTONE.FRESH => +OK\nGET k => unanchored");
    first.kill();

    folder::write(dir.path(), &anchored_files);
    client.expect("SEALSTONE.FRESH => -ROLLBACK");
    second.take_steps(1);
    client.expect("SEALSTONE.FRESH => +OK\nGET k => $-1");
    assert_eq!(second.alarm(), None);
}

#[test]
fn the_advice_for_a_store_that_has_gone_names_the_anchor() {
    let cluster = Cluster::new();
    drop(cluster.start("first"));
    for file in cluster.storage.list().unwrap() {
        cluster.storage.delete(&file.name).unwrap();
    }
    let advice = format!("restore a backup with the anchor {}", cluster.anchor.location());
    assert_refused(cluster.try_start("second", None), ErrorKind::Rollback, &advice);
}

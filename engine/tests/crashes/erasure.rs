//! An erasure that a crash interrupts.

use sealstone::{ChangeKind, ErrorKind, KeyspaceOptions};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Hooked, Stage};
use sealstone_testkit::features::Features;
use sealstone_testkit::{key, refusal, tiny};

/// The next open gives the keyspace up, since it cannot replay its writes. A consumer that has copied
/// those must still be told to erase them.
#[test]
fn the_feed_shows_an_erasure_that_is_finished_after_a_crash() {
    let disk = Disk::new(0);
    let features = Features::default();
    let process = disk.clone();
    let halt_once_destroyed = move |stage| {
        if stage == Stage::After("retire") {
            process.halt();
        }
        true
    };
    let secrets = Hooked::new(features.secrets.clone(), halt_once_destroyed);
    let builder = features.configure(tiny());
    let db = builder.clone().keyspace_secrets(secrets).open_storage(disk.clone(), &key()).unwrap();
    let tenant = db.keyspace_with("tenant", KeyspaceOptions::new().erasable(true)).unwrap();
    tenant.put("card", "4242").unwrap();
    let cursor = db.change_cursor().unwrap();
    assert_eq!(refusal(db.erase_keyspace("tenant")), ErrorKind::Indeterminate);
    drop((tenant, db));
    disk.clear_faults();

    // The second open finds only what the first has recorded.
    builder.clone().open_storage(disk.clone(), &key()).unwrap().close().unwrap();
    let db = builder.open_storage(disk, &key()).unwrap();
    assert_eq!(refusal(db.keyspace("tenant")), ErrorKind::Erased);
    for _ in 0..2 {
        db.erase_keyspace("tenant").unwrap();
    }
    let mut feed = db.changes(&cursor).unwrap();
    let commit = feed.next_ready().unwrap().expect("the erasure is in the feed");
    assert_eq!(commit.changes()[0].kind, ChangeKind::EraseKeyspace);
    assert!(feed.next_ready().unwrap().is_none());
}

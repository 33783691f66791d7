//! The store's time, when the store has failed.

use std::time::Duration;

use sealstone::{Db, ErrorKind};
use sealstone_testkit::disk::{Disk, Fault};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::{key, refusal, tiny};

/// A tick would take the sequence that the failed commit has in the manifest, and the WAL would then look
/// tampered with.
#[test]
fn no_tick_follows_a_commit_that_has_failed_in_the_manifest() {
    let calls: [fn(&Db) -> bool; 3] =
        [|db| db.sync().is_ok(), |db| db.heartbeat().is_ok(), |db| db.close().is_ok()];
    for call_succeeds in calls {
        let disk = Disk::new(0);
        let clock = ManualClock::default();
        let builder = tiny().clock(clock.clone());
        let db = builder.clone().open_storage(disk.clone(), &key()).unwrap();
        db.put_with_ttl("a", "1", Duration::from_secs(1)).unwrap();
        db.sync().unwrap();
        disk.plan(Fault::FailedSync, 0);
        assert_eq!(refusal(db.keyspace("new")), ErrorKind::Indeterminate);
        disk.clear_faults();

        clock.advance(Duration::from_secs(1));
        assert_eq!(db.get("a").unwrap(), None);
        assert!(!call_succeeds(&db));
        drop(db);
        builder.open_storage(disk, &key()).unwrap().verify().unwrap();
    }
}

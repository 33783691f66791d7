//! A store whose clock the test moves.

use std::time::Duration;

use sealstone::{Builder, Db};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::key;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

pub struct Timed {
    pub db: Db,
    pub clock: ManualClock,
    pub disk: Disk,
    pub builder: Builder,
}

impl Timed {
    pub fn new(builder: Builder) -> Self {
        let clock = ManualClock::default();
        let disk = Disk::new(0);
        let builder = builder.clock(clock.clone());
        let db = builder.clone().open_storage(disk.clone(), &key()).unwrap();
        Self { db, clock, disk, builder }
    }

    /// Opens the files as they are now, as after a crash, with the clock back at its start.
    pub fn crashed_and_set_back(&self, builder: Builder) -> Db {
        let disk = Disk::holding(&self.disk.image());
        builder.clock(ManualClock::default()).open_storage(disk, &key()).unwrap()
    }

    pub fn has(&self, key: &str) -> bool {
        self.db.get(key).unwrap().is_some()
    }
}

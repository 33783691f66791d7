//! A fault in a backup's target is not taken for one in the store.

use std::io;

use sealstone::platform::{FileInfo, LogFile, ReadFile, TableFile};
use sealstone::{ErrorKind, Storage};
use sealstone_testkit::assert_refused;
use sealstone_testkit::disk::Disk;

use super::support::open;

/// Like a bucket, it has no lock. It lists an old WAL that cannot be read, as a deposed writer can leave one.
struct WithStrayWal(Disk);

impl Storage for WithStrayWal {
    fn location(&self) -> String {
        self.0.location()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.0.create_table(name)
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        self.0.create_log(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        self.0.open(name)
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let mut files = self.0.list()?;
        files.push(FileInfo::new("000000-000000000000.wal", 200));
        Ok(files)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.0.delete(name)
    }
}

#[test]
fn a_target_with_an_unreadable_wal_is_refused_as_bad_input() {
    let disk = Disk::new(0);
    let backup = Disk::new(0);
    let db = open(&disk);
    db.put("k", "v").unwrap();
    db.backup_storage(backup.clone()).unwrap();

    for (target, finding) in [(disk, "a store that is open"), (backup, "a damaged store")] {
        assert_refused(db.backup_storage(WithStrayWal(target)), ErrorKind::InvalidInput, finding);
    }
    db.verify().unwrap();
}

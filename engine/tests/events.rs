//! The events that a store emits through `tracing`.

use std::io;
use std::sync::{Arc, Mutex};

use sealstone::{MemoryStorage, Storage};
use sealstone_testkit::disk::{Disk, Fault};
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{key, tiny};

#[derive(Clone, Default)]
struct Events(Arc<Mutex<Vec<u8>>>);

impl io::Write for Events {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Events {
    /// Those since the last call.
    fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap()
    }
}

#[test]
fn events_tell_what_happens_and_hold_no_data() {
    // The subscriber sees the whole process. In an enclave this is the only test of its binary.
    #[cfg(unix)]
    crate::children::isolate("events::events_tell_what_happens_and_hold_no_data", &[], |_| {
        check_events()
    });
    #[cfg(not(unix))]
    check_events();
}

fn check_events() {
    let events = Events::default();
    let sink = events.clone();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(move || sink.clone())
        .init();
    check_the_life_of_a_store(&events);
    check_that_an_orphan_is_no_finding(&events);
    check_that_a_backup_blames_the_damaged_file(&events);
}

fn check_the_life_of_a_store(events: &Events) {
    let disk = Disk::new(0);
    let db = tiny().open_storage(disk.clone(), &key()).unwrap();
    let keyspace = db.keyspace("secret name").unwrap();
    for number in 0..100 {
        keyspace.put(format!("secret {number}"), "secret value").unwrap();
    }
    db.backup_storage(MemoryStorage::new()).unwrap();
    let mut image = disk.image();
    image.retain(|name, _| kind(name) != "table");
    disk.overwrite(&image);
    disk.plan(Fault::ShortWrite, 0);
    assert!(db.verify().is_err());
    assert!(db.put("secret", "").is_err());
    assert!(db.close().is_err());

    let events = events.take();
    for event in [
        "created a new one",
        "opened",
        "flushed",
        "compacted",
        "copied",
        "not genuine",
        "no more writes",
        "closed",
    ] {
        assert!(events.contains(event), "{event} is missing from {events}");
    }
    assert!(!events.contains("secret"), "{events}");
}

fn check_that_an_orphan_is_no_finding(events: &Events) {
    let disk = Disk::new(0);
    tiny().open_storage(disk.clone(), &key()).unwrap().close().unwrap();
    let mut image = disk.image();
    image.insert("000000-000000000900.table".into(), b"half".into());
    events.take();

    let db = tiny().open_storage(Disk::holding(&image), &key()).unwrap();
    assert!(db.open_report().deleted_files > 0);
    let events = events.take();
    assert!(!events.contains("not genuine") && !events.contains("created a new one"), "{events}");
}

fn check_that_a_backup_blames_the_damaged_file(events: &Events) {
    let damage_tables = |disk: &Disk| {
        let mut image = disk.image();
        for (_, bytes) in image.iter_mut().filter(|(name, _)| kind(name) == "table") {
            bytes[70] ^= 1;
        }
        disk.overwrite(&image);
    };
    let disk = Disk::new(0);
    let backup = Disk::new(0);
    let db = tiny().open_storage(disk.clone(), &key()).unwrap();
    db.put("k", "v").unwrap();
    db.backup_storage(backup.clone()).unwrap();

    damage_tables(&backup);
    db.backup_storage(backup).unwrap();
    assert!(events.take().contains("a file of the earlier backup is damaged"));

    damage_tables(&disk);
    let copy = MemoryStorage::new();
    let in_copy = format!("{}/", copy.location());
    assert!(db.backup_storage(copy).is_err());
    let events = events.take();
    assert!(events.contains("not genuine") && !events.contains(&in_copy), "{events}");
}

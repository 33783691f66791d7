//! Keys of the largest size that differ only at their end.

use sealstone::{Db, MAX_KEY_BYTES};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::{count_entries, key};

const KEYS: u32 = 500;

fn long_key(number: u32) -> Vec<u8> {
    [&[b'k'; MAX_KEY_BYTES - 4][..], &number.to_be_bytes()].concat()
}

#[test]
fn they_take_less_than_their_size_and_their_index_stays_in_the_cache() {
    let disk = Disk::new(0);
    let db = Db::builder().background_threads(0).open_storage(disk.clone(), &key()).unwrap();
    for number in 0..KEYS {
        db.put(long_key(2 * number), number.to_string()).unwrap();
    }
    db.compact().unwrap();
    let key_bytes = KEYS as usize * MAX_KEY_BYTES;
    assert!(disk.used_bytes() < key_bytes / 4, "{}", disk.used_bytes());

    let misses = || {
        for number in 0..KEYS {
            assert_eq!(db.get(long_key(2 * number)).unwrap().unwrap(), number.to_string());
            assert_eq!(db.get(long_key(2 * number + 1)).unwrap(), None);
        }
        db.stats().unwrap().caches.index_misses
    };
    assert_eq!(misses(), misses());
    assert_eq!(count_entries(db.range(long_key(101)..long_key(301)).rev()), 100);
}

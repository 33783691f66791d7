//! The public names, as an outside program uses them.

use std::ops::Bound;

use sealstone::{
    Batch, Builder, Db, Durability, Error, ErrorKind, Heartbeat, Iter, MemoryStorage, RootKey,
    Snapshot,
};
use sealstone_testkit::fakes::MemoryAnchor;
use sealstone_testkit::{key, refusal, tiny};

fn keys(
    entries: impl Iterator<Item = sealstone::Result<(sealstone::Bytes, sealstone::Bytes)>>,
) -> String {
    entries.map(|entry| format!("[{}]", str::from_utf8(&entry.unwrap().0).unwrap())).collect()
}

fn filled(keys: &[&str]) -> Db {
    let db = tiny().open_storage(MemoryStorage::new(), &key()).unwrap();
    for key in keys.iter() {
        db.put(key, "value").unwrap();
    }
    db
}

#[test]
#[cfg(unix)]
fn a_program_uses_every_fixed_name() -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let key = RootKey::from_bytes([7; 32]);
    let db = Db::open(&folder, &key)?;
    db.put("a", "1")?;
    assert_eq!(db.get("a")?.as_deref(), Some(&b"1"[..]));
    db.delete("a")?;
    db.put(vec![b'e'], [5])?;
    db.delete_range("a".."f")?;
    let mut batch = db.batch();
    batch
        .put("b", "2")
        .put("g", "3")
        .delete("c")
        .require_absent("d")
        .durability(sealstone::Durability::Disk);
    batch.commit()?;
    let snapshot = db.snapshot();
    db.batch().require_value("b", "2").delete("b").commit()?;
    assert_eq!(
        refusal(db.batch().require_value("b", "2").put("h", "").commit()),
        ErrorKind::Conflict
    );
    db.sync()?;
    db.flush()?;
    db.compact()?;
    db.verify()?;
    assert_eq!(keys(snapshot.range("a".."z").rev()), "[g][b]");
    assert_eq!(keys(snapshot.prefix("b").chain(db.prefix("b")).chain(db.iter())), "[b][g]");
    let beat: Heartbeat = db.heartbeat()?.to_string().parse()?;
    db.close()?;

    let db = Db::builder()
        .cache_size(64 << 20)
        .write_buffer_size(64 << 20)
        .durability(sealstone::Durability::Os)
        .expect_heartbeat(beat)
        .read_only(false)
        .open(&folder, &key)?;
    assert_eq!(keys(db.iter()), "[g]");
    Ok(())
}

const _: fn() = || {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn owned<T: Send + 'static>() {}
    shared::<(Db, Snapshot, Heartbeat, Error, RootKey)>();
    owned::<(Iter, Batch)>();
};

#[test]
fn every_kind_of_range_infers() {
    let db = filled(&["", "a", "b", "c"]);
    let a = b"a".to_vec();
    let c = b"c".to_vec();
    assert_eq!(keys(db.range(..)), "[][a][b][c]");
    assert_eq!(keys(db.range(&a..&c)), "[a][b]");
    assert_eq!(keys(db.range(a..=c)), "[a][b][c]");
    assert_eq!(keys(db.range(b"b"..)), "[b][c]");
    assert_eq!(keys(db.range(.."b")), "[][a]");
    assert_eq!(keys(db.range(..=String::new())), "[]");
    assert_eq!(keys(db.range((Bound::Excluded(""), Bound::Included("a")))), "[a]");
}

#[test]
fn inverted_and_empty_bounds_yield_nothing_and_change_nothing() {
    let db = filled(&["", "a", "b"]);
    for _in_memory_then_in_a_table in 0..2 {
        for bounds in [
            (Bound::Included("b"), Bound::Included("a")),
            (Bound::Included("a"), Bound::Excluded("a")),
            (Bound::Excluded("a"), Bound::Excluded("a")),
            (Bound::Included("a"), Bound::Excluded("")),
            (Bound::Unbounded, Bound::Excluded("")),
        ] {
            assert_eq!(keys(db.range(bounds).chain(db.range(bounds).rev())), "");
            db.delete_range(bounds).unwrap();
        }
        assert_eq!(keys(db.iter()), "[][a][b]");
        db.compact().unwrap();
    }
    db.delete_range("".."a").unwrap();
    assert_eq!(keys(db.iter()), "[a][b]");
}

#[test]
fn closing_closes_every_clone_snapshot_batch_and_iterator() {
    let db = filled(&["a", "b"]);
    let clone = db.clone();
    let snapshot = db.snapshot();
    let mut batch = db.batch();
    let mut entries = db.iter();
    entries.next().unwrap().unwrap();
    db.close().unwrap();
    for kind in [
        refusal(clone.get("a")),
        refusal(clone.put("a", "")),
        refusal(clone.sync()),
        refusal(clone.flush()),
        refusal(clone.compact()),
        refusal(clone.verify()),
        refusal(clone.heartbeat()),
        refusal(clone.iter().next().unwrap()),
        refusal(snapshot.get("a")),
        refusal(batch.put("a", "").commit()),
        refusal(entries.next().unwrap()),
    ] {
        assert_eq!(kind, ErrorKind::Closed);
    }
    assert!(entries.next().is_none());
    clone.close().unwrap();
}

#[test]
#[cfg(unix)]
fn no_key_or_value_reaches_a_file_an_error_or_debug_output() {
    const SECRET: &str = "attack at dawn";
    let folder = tempfile::tempdir().unwrap();
    let key = RootKey::from_bytes([b'k'; 32]);
    let db = tiny().open(&folder, &key).unwrap();
    for number in 0..200 {
        db.put(format!("{SECRET} {number}"), SECRET).unwrap();
    }
    db.delete_range(format!("{SECRET} 1")..format!("{SECRET} 2")).unwrap();
    let mut batch = db.batch();
    let conflict = batch.put(SECRET, SECRET).require_value(SECRET, SECRET).commit();
    let oversized = db.put(SECRET.repeat(5000), SECRET);
    let handles = (&db, &key, &batch, db.snapshot(), db.prefix(SECRET));
    let shown = format!("{handles:?} {:?} {:?}", conflict.unwrap_err(), oversized.unwrap_err());

    let files = sealstone_testkit::folder::image(folder.path());
    assert!(files.len() > 3);
    for bytes in files.values().map(Vec::as_slice).chain([shown.as_bytes()]) {
        for secret in ["attack", "kkkkkk", "6b6b6b", "107, 107", "97, 116, 116"] {
            assert!(!bytes.windows(secret.len()).any(|window| window == secret.as_bytes()));
        }
    }
}

#[test]
fn a_store_tells_the_durability_of_its_commits() {
    let open = |builder: Builder| builder.open_storage(MemoryStorage::new(), &key()).unwrap();
    let anchored = || Db::builder().anchor(MemoryAnchor::default());
    for (builder, durability) in [
        (Db::builder(), Durability::Os),
        (anchored(), Durability::Anchored),
        (anchored().durability(Durability::Disk), Durability::Disk),
    ] {
        assert_eq!(open(builder).durability().unwrap(), durability);
    }

    let storage = MemoryStorage::new();
    tiny().open_storage(storage.clone(), &key()).unwrap().close().unwrap();
    let reader = tiny().read_only(true).open_storage(storage, &key()).unwrap();
    assert_eq!(refusal(reader.durability()), ErrorKind::ReadOnly);
}

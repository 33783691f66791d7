//! Stores with a feed, and short forms of what it yields.

use sealstone::{Builder, ChangeKind, Changes, Commit, Db};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::{key, tiny};

pub fn retaining() -> Builder {
    tiny().retain_changes(1 << 30)
}

pub fn open(builder: &Builder, disk: &Disk) -> Db {
    builder.clone().open_storage(disk.clone(), &key()).unwrap()
}

pub fn from_now(db: &Db) -> Changes {
    db.changes(&db.change_cursor().unwrap()).unwrap()
}

/// The commits that are there, each as text.
pub fn drain(changes: &mut Changes) -> Vec<String> {
    std::iter::from_fn(|| changes.next_ready().unwrap()).map(|commit| describe(&commit)).collect()
}

pub fn describe(commit: &Commit) -> String {
    let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let range = |start: &[u8], end: Option<&[u8]>| {
        format!("{}..{}", text(start), text(end.unwrap_or_default()))
    };
    let changes = commit.changes().iter().map(|change| {
        let what = match &change.kind {
            ChangeKind::Put { key, value, .. } => format!("{}={}", text(key), text(value)),
            ChangeKind::Delete { key } => format!("-{}", text(key)),
            ChangeKind::DeleteRange { start, end } => format!("-{}", range(start, end.as_deref())),
            ChangeKind::Load { start, end } => format!("load {}", range(start, end.as_deref())),
            other => format!("{other:?}"),
        };
        format!("{}:{what}", change.keyspace)
    });
    changes.collect::<Vec<_>>().join(" ")
}

/// Makes one commit for each of `numbers`, and returns them as [`drain`] would.
pub fn put_numbers(db: &Db, numbers: std::ops::Range<u32>) -> Vec<String> {
    let put = |number: u32| {
        db.put("n", format!("{number:040}")).unwrap();
        format!("default:n={number:040}")
    };
    numbers.map(put).collect()
}

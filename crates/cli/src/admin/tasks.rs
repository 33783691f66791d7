//! Backup, compaction, re-encryption and verification of an open store.

use std::ops::Bound;
use std::path::Path;
use std::time::Duration;

use sealstone::{DEFAULT_KEYSPACE, Db};
use serde::{Deserialize, Serialize};

use crate::failure::{Code, Failure};
use crate::open::{IfMissing, Location, is_remote, no_keyspace};
use crate::output::{Report, progress};

pub type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// What to compact. With neither field, it is the whole store.
#[derive(Serialize, Deserialize)]
pub struct Compaction {
    pub keyspace: Option<String>,
    pub range: Option<Bounds>,
}

/// Which files to re-encrypt.
#[derive(Serialize, Deserialize)]
pub enum Reencryption {
    All,
    File(String),
    OlderThan(Duration),
}

/// `dir` is where `db` is.
pub fn backup(
    db: &Db,
    location: &Location,
    dir: &Path,
    destination: &Path,
) -> Result<Report, Failure> {
    let heartbeat = if is_remote(destination) {
        let bucket = location.storage_of_copy(destination, IfMissing::Create)?;
        progress::through_files("copying", db, || db.backup_storage(bucket))?
    } else {
        progress::through_files("copying", db, || db.backup(destination))?
    };
    let mut report = Report::heartbeat(&heartbeat);
    if is_inside(destination, dir) {
        report.add_note(
            "the backup is inside the store's directory, and would be lost with it; back up to \
             another place",
        );
    }
    Ok(report)
}

fn is_inside(inner: &Path, outer: &Path) -> bool {
    match (inner.canonicalize(), outer.canonicalize()) {
        (Ok(inner), Ok(outer)) => inner.starts_with(outer),
        // Buckets have no such path.
        _ => inner.starts_with(outer),
    }
}

pub fn compact(db: &Db, compaction: Compaction) -> Result<Report, Failure> {
    const LABEL: &str = "compacting";

    let name = compaction.keyspace.as_deref();
    let keyspace = db.find_keyspace(name.unwrap_or(DEFAULT_KEYSPACE))?;
    let keyspace = keyspace.ok_or_else(|| no_keyspace(Code::BadInput))?;
    match (compaction.range, name) {
        (Some(range), _) => progress::spin(LABEL, || keyspace.compact_range(range))?,
        (None, Some(_)) => progress::through_tables(LABEL, db, name, || keyspace.compact())?,
        (None, None) => progress::through_tables(LABEL, db, None, || db.compact())?,
    }
    Ok(Report::default())
}

pub fn reencrypt(db: &Db, files: Reencryption) -> Result<Report, Failure> {
    progress::through_files("re-encrypting", db, || {
        match files {
            Reencryption::All => db.reencrypt()?,
            Reencryption::OlderThan(age) => db.reencrypt_older_than(age)?,
            Reencryption::File(file) => {
                if !db.reencrypt_file(file)? {
                    let message = "the store no longer uses that file or key";
                    return Err(Failure::new(Code::NotFound, message));
                }
            }
        }
        Ok(Report::default())
    })
}

/// `freshness_source` is what the caller has checked the store against.
pub fn verify(db: &Db, freshness_source: Option<&str>) -> Result<Report, Failure> {
    progress::through_files("verifying", db, || db.verify())?;
    Ok(Report::verified("store", freshness_source))
}

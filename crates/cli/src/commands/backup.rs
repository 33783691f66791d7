//! `sealstone backup`: copies a store, or brings an earlier copy up to date.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use sealstone::{Db, Heartbeat};

use crate::failure::Failure;
use crate::open::{IfMissing, Mode, StoreOptions, bucket_url};
use crate::output::{progress, report_heartbeat};

#[derive(Args)]
pub struct Options {
    dir: PathBuf,
    dest: PathBuf,
}

pub fn run(store: &StoreOptions, Options { dir, dest }: Options) -> Result<(), Failure> {
    let heartbeat = store.with_store(&dir, Mode::Write, |db| {
        if bucket_url(&dest).is_none() {
            return back_up_to_directory(db, &dest);
        }
        let bucket = store.location.storage_of_copy(&dest, IfMissing::Create)?;
        Ok(progress::through_files("copying", db, || db.backup_storage(bucket))?)
    })?;
    report_heartbeat(&heartbeat)
}

/// Leaves no empty directory behind, which could pass for a backup.
fn back_up_to_directory(db: &Db, dest: &Path) -> Result<Heartbeat, Failure> {
    let missing = Vec::from_iter(dest.ancestors().take_while(|path| !path.exists()));
    let outcome = progress::through_files("copying", db, || db.backup(dest));
    if outcome.is_err() {
        for path in missing {
            // This fails for a directory that holds anything, which a second run can build on.
            let _ = fs::remove_dir(path);
        }
    }
    Ok(outcome?)
}

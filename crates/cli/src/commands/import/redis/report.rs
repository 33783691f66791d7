//! Tells the user how many keys were copied, and which were not.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::json;

use crate::failure::Failure;
use crate::format::json::byte_fields;
use crate::output::{note, report, write_row};

/// The progress bar reads these while the copy runs.
#[derive(Default)]
pub struct Counts {
    pub imported: AtomicU64,
    pub left_out: AtomicU64,
    pub dropped_pending_entries: AtomicU64,
}

pub fn print_left_out(database: u32, key: &[u8], reason: &str) -> Result<(), Failure> {
    let as_json = || {
        let mut line = byte_fields([("key", Some(key))]);
        line["database"] = database.into();
        line["reason"] = reason.into();
        line
    };
    let row = [database.to_string().into_bytes(), key.into(), reason.into()];
    match report(as_json, |out| write_row(out, &row.each_ref().map(Vec::as_slice))) {
        // Ending here would count as success, with the remaining keys not copied.
        Err(Failure::PipeClosed) => Ok(()),
        outcome => outcome,
    }
}

/// Fails if any key was left out.
pub fn report_counts(counts: &Counts) -> Result<(), Failure> {
    let dropped = counts.dropped_pending_entries.load(Relaxed);
    if dropped > 0 {
        note(&format!(
            "consumer groups lost {dropped} of their pending entries, which had been deleted from \
             the streams already"
        ));
    }

    let imported = counts.imported.load(Relaxed);
    let left_out = counts.left_out.load(Relaxed);
    let keys = |count| if count == 1 { "1 key".into() } else { format!("{count} keys") };
    let reported = report(
        || json!({ "imported": imported, "left_out": left_out }),
        |_| {
            note(&format!("imported {}", keys(imported)));
            Ok(())
        },
    );
    if left_out > 0 {
        return Err(Failure::bad_input(format!(
            "{} could not be copied; standard output says which, and why",
            keys(left_out)
        )));
    }
    reported
}

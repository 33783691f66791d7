//! What the user sees. Results go to standard output and all else to standard error, as text or, with
//! `--json`, as lines of JSON.

mod entries;
pub mod logs;
mod print;
pub mod progress;
mod rendered;
pub mod warnings;

pub use entries::{print_entries, write_entry};
pub use print::{Output, is_json, note, print, print_error, report, set_json, write_row};
pub use rendered::{Report, report_heartbeat};

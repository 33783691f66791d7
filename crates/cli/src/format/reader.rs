//! What the readers of tables and of JSON records have in common.

use std::{fmt, io};

use sealstone::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

use super::record::{DEADLINE_FIELD, Record};
use super::text::invalid;

/// The most text in one row or JSON record. It is room for the longest key and value with every byte
/// doubled, as a CSV export doubles quotes.
pub const MAX_RECORD_BYTES: usize = 2 * (MAX_KEY_BYTES + MAX_VALUE_BYTES) + 1024;

pub trait RecordReader {
    /// The next record, and where it begins. Must not be called again after `None` or a fault.
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault>;

    /// What the user should know about the records so far, though it is no fault.
    fn remarks(&self) -> Vec<String>;
}

/// The fields of an ordinary record that become the key and the value.
#[derive(Clone)]
pub struct Fields {
    pub key: String,
    /// `None` makes the whole record the value, as JSON.
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub line: u64,
    /// The position in a JSON array, from 1. The whole array may be on one line.
    pub item: Option<u64>,
}

/// Why a file cannot be read any further. It never quotes the file, which may hold secrets.
#[derive(Debug)]
pub struct Fault {
    pub place: Place,
    pub cause: io::Error,
}

impl Fields {
    /// These pick the entries out of an export with added fields, so its deadlines count.
    pub fn are_an_exports(&self) -> bool {
        self.key == "key" && self.value.as_deref() == Some("value")
    }
}

/// The remark for records whose deadlines, if that is what they are, did not become the entries'.
pub fn ignored_deadline(first: Place) -> String {
    format!(
        "{DEADLINE_FIELD} was not taken as a deadline, first on {first}; to keep the deadlines, \
         name the fields key, value and {DEADLINE_FIELD}, and import again with --key-field key \
         --value-field value"
    )
}

impl Place {
    pub fn line(line: u64) -> Self {
        Self { line, item: None }
    }

    pub fn fault(self, problem: impl Into<String>) -> Fault {
        Fault { place: self, cause: invalid(problem) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        if let Some(item) = self.item {
            write!(f, " (item {item})")?;
        }
        Ok(())
    }
}

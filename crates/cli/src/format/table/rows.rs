//! Reads the rows of a table that are not blank.

use std::io;

use csv::StringRecord;

use super::syntax::{CheckedText, Dialect};
use crate::format::reader::{Fault, Place};
use crate::format::text::{Text, invalid, trim};

pub struct Rows<'a> {
    reader: csv::Reader<CheckedText<'a>>,
    cells: StringRecord,
}

impl<'a> Rows<'a> {
    pub fn new(text: Text<'a>, dialect: Dialect) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.has_quoting)
            .has_headers(false)
            .flexible(true)
            .from_reader(CheckedText::new(text, dialect));
        Self { reader, cells: StringRecord::new() }
    }

    /// The cells of the next row, and where it begins.
    pub fn next(&mut self) -> Result<Option<(Place, &StringRecord)>, Fault> {
        loop {
            let outcome = self.reader.read_record(&mut self.cells);
            let place = Place::line(self.reader.get_ref().line());
            let has_row = outcome.map_err(|error| Fault { place, cause: cause_of(error) })?;
            if !has_row {
                return Ok(None);
            }
            if !self.cells.iter().all(is_blank) {
                return Ok(Some((place, &self.cells)));
            }
        }
    }
}

pub fn is_blank(cell: &str) -> bool {
    trim(cell).is_empty()
}

fn cause_of(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        // With rows of any length and without serde, the parser has no other error.
        _ => invalid("it is not UTF-8; save the file as UTF-8"),
    }
}

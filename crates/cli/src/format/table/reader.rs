//! Finds a table's delimiter, and makes a record of each row.

use std::io::{self, Read};

use super::header::Header;
use super::rows::Rows;
use super::syntax::Dialect;
use crate::format::reader::{Fault, Fields, Place, RecordReader};
use crate::format::record::Record;
use crate::format::text::{Text, peek, trim, validated};

/// Spreadsheets save CSV with semicolons where the comma is the decimal mark.
const COMMON_DELIMITERS: [u8; 4] = *b",;\t|";

pub struct TableOptions {
    pub fields: Option<Fields>,
    /// The user's choice, which overrides the file's.
    pub delimiter: Option<u8>,
    /// The format's delimiter, which is tried first.
    pub usual_delimiter: u8,
    pub has_quoting: bool,
    pub trims_cells: bool,
}

pub struct TableReader<'a> {
    rows: Rows<'a>,
    /// `None` if the table is empty.
    header: Option<Header>,
    trims_cells: bool,
    /// The first row in which white space around a cell was stored.
    first_padded: Option<Place>,
}

impl<'a> TableReader<'a> {
    /// Reads as far as the header.
    pub fn new(text: Text<'a>, options: &TableOptions) -> Result<Self, Fault> {
        let mut text = validated(text);
        let delimiter = read_delimiter(&mut text, options)
            .map_err(|cause| Fault { place: Place::line(1), cause })?;

        let mut rows = Rows::new(text, Dialect { delimiter, has_quoting: options.has_quoting });
        let header = read_header(&mut rows, options)?;
        Ok(Self { rows, header, trims_cells: options.trims_cells, first_padded: None })
    }
}

impl RecordReader for TableReader<'_> {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        let Some(header) = &self.header else { return Ok(None) };
        let Some((place, row)) = self.rows.next()? else { return Ok(None) };
        let cells: Vec<_> =
            if self.trims_cells { row.iter().map(trim).collect() } else { row.iter().collect() };
        let record = header.record_of(&cells).map_err(|problem| place.fault(problem))?;

        if self.first_padded.is_none()
            && !header.is_exported()
            && header.stored_cells(&cells).into_iter().any(|cell| cell != trim(cell))
        {
            self.first_padded = Some(place);
        }
        Ok(Some((place, record)))
    }

    fn remark(&self) -> Option<String> {
        let place = self.first_padded?;
        Some(format!("white space around cells was kept, first on {place}; --trim removes it"))
    }
}

fn read_header(rows: &mut Rows, options: &TableOptions) -> Result<Option<Header>, Fault> {
    let Some((place, cells)) = rows.next()? else { return Ok(None) };
    let header = Header::new(cells, options.fields.as_ref());
    header.map(Some).map_err(|problem| place.fault(problem))
}

/// Consumes a first line such as `sep=;`, but not its line break, which must still be counted.
fn read_delimiter(text: &mut Text, options: &TableOptions) -> io::Result<u8> {
    let start = peek(text, |_| false)?;
    let first_line = start.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    let declared = declared_delimiter(first_line);
    if declared.is_some() {
        text.read_exact(&mut vec![0; first_line.len()])?;
    }
    Ok(options.delimiter.or(declared).unwrap_or_else(|| infer_delimiter(&start, options)))
}

/// The delimiter that a line names in Excel's way. Saving such a file can quote the line, or pad it.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line).to_ascii_lowercase();
    let (delimiter, rest) = line.strip_prefix(b"sep=")?.split_first()?;
    let is_padding = |byte: &u8| byte == delimiter || b"\" ".contains(byte);
    let is_usable = delimiter.is_ascii() && *delimiter != b'"';
    (is_usable && rest.iter().all(is_padding)).then_some(*delimiter)
}

/// The first delimiter with which the header has the wanted columns. If there is none, the header
/// will be refused, and the delimiter that finds the most columns gives the best reason.
fn infer_delimiter(start: &[u8], options: &TableOptions) -> u8 {
    let mut widest = options.usual_delimiter;
    let mut most_columns = 0;
    for delimiter in [options.usual_delimiter].into_iter().chain(COMMON_DELIMITERS) {
        let dialect = Dialect { delimiter, has_quoting: options.has_quoting };
        let mut rows = Rows::new(Box::new(start), dialect);
        let Ok(Some((_, cells))) = rows.next() else { continue };
        if Header::new(cells, options.fields.as_ref()).is_ok() {
            return delimiter;
        }
        if cells.len() > most_columns {
            most_columns = cells.len();
            widest = delimiter;
        }
    }
    widest
}

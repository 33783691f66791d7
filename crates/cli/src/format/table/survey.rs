//! Looks at the start of a table, to find its delimiter and a header that is not its first row.

use std::io::{self, Read};

use super::header::Header;
use super::options::TableOptions;
use super::rows::Rows;
use super::syntax::Dialect;
use crate::format::reader::Place;
use crate::format::text::Text;

/// Spreadsheets save CSV with semicolons where the comma is the decimal mark.
const COMMON_DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows may be searched for a header.
const TOP_ROWS: usize = 10;

/// `start` is a copy of the start of `text`. This consumes a first line such as `sep=;`, but not its
/// line break, which must still be counted.
pub fn read_delimiter(text: &mut Text, start: &[u8], options: &TableOptions) -> io::Result<u8> {
    let first_line = start.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    let declared = declared_delimiter(first_line);
    if declared.is_some() {
        text.read_exact(&mut vec![0; first_line.len()])?;
    }
    Ok(options.delimiter.or(declared).unwrap_or_else(|| infer_delimiter(start, options)))
}

/// A row below `refused` that would do as the header. A title says nothing of the delimiter, so the
/// common ones are tried too.
pub fn later_header(
    start: &[u8],
    refused: Place,
    delimiter: u8,
    options: &TableOptions,
) -> Option<Place> {
    [delimiter].into_iter().chain(COMMON_DELIMITERS).find_map(|delimiter| {
        let mut rows = rows_of(start, delimiter, options);
        for _ in 0..TOP_ROWS {
            let (place, cells) = rows.next().ok()??;
            if place.line > refused.line && Header::new(cells, options.fields.as_ref()).is_ok() {
                return Some(place);
            }
        }
        None
    })
}

/// The delimiter that a line names in Excel's way. Saving such a file can quote the line, or pad it.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").unwrap_or(line).to_ascii_lowercase();
    let (delimiter, rest) = line.strip_prefix(b"sep=")?.split_first()?;
    let is_padding = |byte: &u8| byte == delimiter || b"\" ".contains(byte);
    let is_usable = delimiter.is_ascii() && *delimiter != b'"';
    (is_usable && rest.iter().all(is_padding)).then_some(*delimiter)
}

/// The first delimiter that splits the header into the wanted columns. Failing that, the one that
/// finds the most columns gives the best reason to refuse the header, or shows that it has just one.
fn infer_delimiter(start: &[u8], options: &TableOptions) -> u8 {
    let mut widest = options.usual_delimiter;
    let mut most_columns = 0;
    for delimiter in [options.usual_delimiter].into_iter().chain(COMMON_DELIMITERS) {
        let mut rows = rows_of(start, delimiter, options);
        let Ok(Some((_, cells))) = rows.next() else { continue };
        // Under a wrong delimiter the whole line is one column, which `--key-field a,b` would match.
        if cells.len() > 1 && Header::new(cells, options.fields.as_ref()).is_ok() {
            return delimiter;
        }
        if cells.len() > most_columns {
            most_columns = cells.len();
            widest = delimiter;
        }
    }
    widest
}

/// Padding is dropped, so that a fault in it cannot rule out the right delimiter.
fn rows_of<'a>(start: &'a [u8], delimiter: u8, options: &TableOptions) -> Rows<'a> {
    let dialect = Dialect { delimiter, has_quoting: options.has_quoting, drops_padding: true };
    Rows::new(Box::new(start), dialect)
}

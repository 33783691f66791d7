//! The table that `export` writes, from which `import` gets the same bytes back.
//!
//! A spreadsheet runs a cell that looks like a formula, even if it is quoted. So such a cell gets an
//! apostrophe in front. So does one that only looks as if it had been given one, which makes the
//! guard reversible.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::rows::is_blank;
use crate::format::escape::is_terminal_control;
use crate::format::record::{DEADLINE_FIELD, Record, decode_field};
use crate::format::text::trim;
use crate::format::time;

pub const COLUMNS: [&str; 4] = ["key", "value", "key_base64", "value_base64"];
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// The control characters that a cell may hold. At its start, they can begin a formula too.
const LAYOUT_CONTROLS: [char; 3] = ['\t', '\r', '\n'];
const GUARD: char = '\'';

#[derive(Clone, Copy, PartialEq)]
enum Column {
    /// A blank key is guarded too, or its row could be skipped as blank.
    Key,
    Other,
}

/// The two cells of a key or a value. At most one is filled.
#[derive(Default)]
struct Cells {
    text: String,
    base64: String,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub delimiter: u8,
    /// Whether a column of deadlines follows [`COLUMNS`]. It must, if any entry has a deadline.
    pub has_deadlines: bool,
}

impl Layout {
    pub fn write_header(self, out: &mut impl Write) -> io::Result<()> {
        self.write_row(out, csv::QuoteStyle::Necessary, COLUMNS, DEADLINE_FIELD)
    }

    pub fn write(
        self,
        out: &mut impl Write,
        key: &[u8],
        value: &[u8],
        deadline: Option<SystemTime>,
    ) -> io::Result<()> {
        let key = encode(key, Column::Key);
        let value = encode(value, Column::Other);
        let cells: [&str; 4] = [&key.text, &value.text, &key.base64, &value.base64];
        let deadline = deadline.map(time::to_text).unwrap_or_default();
        // A spreadsheet may split at other delimiters as well, but not inside quotes.
        self.write_row(out, csv::QuoteStyle::Always, cells, &deadline)
    }

    fn write_row(
        self,
        out: &mut impl Write,
        style: csv::QuoteStyle,
        cells: [&str; 4],
        deadline: &str,
    ) -> io::Result<()> {
        // A writer flushes what it writes to when it is dropped, so it is not given `out` itself.
        let mut builder = csv::WriterBuilder::new();
        let mut row = builder.delimiter(self.delimiter).quote_style(style).from_writer(Vec::new());
        row.write_record(cells.into_iter().chain(self.has_deadlines.then_some(deadline)))?;
        row.flush()?;
        out.write_all(row.get_ref())
    }
}

/// Undoes [`Layout::write`]. The cells are in the order of [`COLUMNS`].
pub fn parse(
    [key, value, key_base64, value_base64]: [&str; 4],
    deadline: Option<&str>,
) -> Result<Record, String> {
    // Spaces are data in the text columns, so only here do they show that the table was padded.
    if !key.is_empty() && !key_base64.is_empty() && is_blank(key_base64) {
        return Err("it has spaces around its cells; pass --trim to remove them".into());
    }

    let key = decode_field("key", unguard(key, Column::Key), base64_in(key_base64))?;
    let value = match (unguard(value, Column::Other), base64_in(value_base64)) {
        (None, None) => Vec::new(),
        (text, base64) => decode_field("value", text, base64)?,
    };
    Record::new(key, value)?.with_deadline(deadline.filter(|cell| !is_blank(cell)))
}

/// Whether [`parse`] would take an apostrophe off this cell.
pub fn is_guarded(cell: &str) -> bool {
    cell.strip_prefix(GUARD).is_some_and(|text| needs_guard(text, Column::Other))
}

fn encode(bytes: &[u8], column: Column) -> Cells {
    let is_unprintable = |c: char| is_terminal_control(c) && !LAYOUT_CONTROLS.contains(&c);
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_unprintable) => {
            Cells { text: guard(text, column), ..Cells::default() }
        }
        // Base64 can begin with a plus sign.
        _ => Cells {
            base64: guard(&BASE64_STANDARD.encode(bytes), Column::Other),
            ..Cells::default()
        },
    }
}

fn base64_in(cell: &str) -> Option<String> {
    unguard(cell, Column::Other).map(Cow::into_owned)
}

fn guard(text: &str, column: Column) -> String {
    if needs_guard(text, column) { format!("{GUARD}{text}") } else { text.into() }
}

/// Returns `None` for an empty cell.
fn unguard(cell: &str, column: Column) -> Option<Cow<'_, str>> {
    match cell.strip_prefix(GUARD) {
        Some(text) if needs_guard(text, column) => Some(text.into()),
        _ if cell.is_empty() => None,
        _ => Some(cell.into()),
    }
}

fn needs_guard(text: &str, column: Column) -> bool {
    let text = text.trim_start_matches(GUARD);
    // Some spreadsheets trim a cell before they look at it.
    let is_formula = text.trim_start_matches(' ').starts_with(LAYOUT_CONTROLS)
        || trim(text).starts_with(FORMULA_SIGNS);
    is_formula || (column == Column::Key && is_blank(text))
}

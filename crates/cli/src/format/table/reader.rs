//! Makes a record of each row of a table.

use super::header::Header;
use super::options::TableOptions;
use super::rows::Rows;
use super::survey::{later_header, read_delimiter};
use super::syntax::Dialect;
use crate::format::reader::{Fault, Place, RecordReader, ignored_deadline};
use crate::format::record::Record;
use crate::format::text::{Text, peek, trim, validated};

pub struct TableReader<'a> {
    rows: Rows<'a>,
    /// `None` if the table is empty.
    header: Option<(Place, Header)>,
    trims_cells: bool,
    /// The first row in which white space around a cell was stored.
    first_padded: Option<Place>,
    first_kept_guard: Option<Place>,
    first_ignored_deadline: Option<Place>,
}

impl<'a> TableReader<'a> {
    /// Reads as far as the header.
    pub fn new(text: Text<'a>, options: &TableOptions) -> Result<Self, Fault> {
        let mut text = validated(text);
        let at_start = |cause| Fault { place: Place::line(1), cause };
        let start = peek(&mut text, |_| false).map_err(at_start)?;
        let delimiter = read_delimiter(&mut text, &start, options).map_err(at_start)?;

        let TableOptions { has_quoting, trims_cells, .. } = *options;
        let dialect = Dialect { delimiter, has_quoting, drops_padding: trims_cells };
        let mut rows = Rows::new(text, dialect);
        let header = read_header(&mut rows, &start, delimiter, options)?;
        Ok(Self {
            rows,
            header,
            trims_cells,
            first_padded: None,
            first_kept_guard: None,
            first_ignored_deadline: None,
        })
    }
}

impl RecordReader for TableReader<'_> {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        let Some((header_place, header)) = &self.header else { return Ok(None) };
        let Some((place, row)) = self.rows.next()? else { return Ok(None) };
        let cells: Vec<_> =
            if self.trims_cells { row.iter().map(trim).collect() } else { row.iter().collect() };
        header.check_index_column(&cells).map_err(|problem| header_place.fault(problem))?;
        let record = header.record_of(&cells).map_err(|problem| place.fault(problem))?;

        if self.first_padded.is_none()
            && !header.is_whole_export()
            && header.stored_cells(&cells).into_iter().any(|cell| cell != trim(cell))
        {
            self.first_padded = Some(place);
        }
        if header.keeps_guard(&cells) {
            self.first_kept_guard.get_or_insert(place);
        }
        if header.ignores_deadline(&cells) {
            self.first_ignored_deadline.get_or_insert(place);
        }
        Ok(Some((place, record)))
    }

    fn remarks(&self) -> Vec<String> {
        let padded = self.first_padded.map(|place| {
            format!("white space around cells was kept, first on {place}; --trim removes it")
        });
        let guarded = self.first_kept_guard.map(|place| {
            format!(
                "an apostrophe before a formula's sign was kept, first on {place}; if export added \
                 it, add an empty column value_base64 and import again"
            )
        });
        let deadline = self.first_ignored_deadline.map(ignored_deadline);
        [padded, guarded, deadline].into_iter().flatten().collect()
    }
}

fn read_header(
    rows: &mut Rows,
    start: &[u8],
    delimiter: u8,
    options: &TableOptions,
) -> Result<Option<(Place, Header)>, Fault> {
    let Some((place, cells)) = rows.next()? else { return Ok(None) };
    let header =
        Header::new(cells, options.fields.as_ref()).map_err(|problem| {
            match later_header(start, place, delimiter, options) {
            Some(later) => place.fault(format!(
                "it does not name the columns, but {later} looks like the header; remove what is \
                 above that"
            )),
            None => place.fault(problem),
        }
        })?;
    Ok(Some((place, header)))
}

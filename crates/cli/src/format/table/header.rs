//! A table's header: which columns hold the key and the value, and which rows fit it.
//!
//! Messages give a column's number and not its name, since the first row may turn out to be data.

use std::collections::HashMap;

use csv::StringRecord;

use super::exported;
use super::rows::is_blank;
use crate::format::json::object_of;
use crate::format::reader::Fields;
use crate::format::record::{DEADLINE_FIELD, Record};
use crate::format::text::trim;

const HEADER_ADVICE: &str = "the first row must name the columns, so remove any title above it";
const INDEX_ADVICE: &str = "column 1 has no name, like the index column that pandas and R write; \
                            name it, or save the file with index=False or row.names=FALSE";

pub struct Header {
    /// Trimmed, and without the empty ones at the end.
    names: Vec<String>,
    layout: Layout,
    /// A column that is named like that of deadlines, but is not read as such.
    ignored_deadline: Option<usize>,
}

/// Columns are counted from 0.
enum Layout {
    Exported {
        /// Where each of [`exported::COLUMNS`] is, unless it has been deleted.
        columns: [Option<usize>; 4],
        deadline: Option<usize>,
    },
    KeyAndValue {
        key: usize,
        value: usize,
    },
    WholeRow {
        key: usize,
    },
}

impl Header {
    /// Without `fields`, the columns must be among those of an export.
    pub fn new(cells: &StringRecord, fields: Option<&Fields>) -> Result<Self, String> {
        let mut names: Vec<String> = cells.iter().map(|cell| trim(cell).into()).collect();
        while names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        let layout = match (exported_layout(&names, fields)?, fields) {
            (Some(layout), _) => layout,
            (None, Some(fields)) => chosen_layout(&names, fields)?,
            (None, None) => plain_layout(&names)?,
        };
        let is_exported = matches!(layout, Layout::Exported { .. });
        let ignored_deadline = position_of(&names, DEADLINE_FIELD).filter(|_| !is_exported);
        Ok(Self { names, layout, ignored_deadline })
    }

    /// Whether spaces around the cells are known to be data. A table with only some of an export's
    /// columns may have been typed.
    pub fn is_whole_export(&self) -> bool {
        matches!(self.layout, Layout::Exported { columns, .. } if !columns.contains(&None))
    }

    /// `cells` must fit the header.
    pub fn ignores_deadline(&self, cells: &[&str]) -> bool {
        self.ignored_deadline.is_some_and(|column| !is_blank(cells[column]))
    }

    /// Whether the table may be an export cut down to `key` and `value`, whose guard is now stored.
    /// `cells` must fit the header.
    pub fn keeps_guard(&self, cells: &[&str]) -> bool {
        let Layout::KeyAndValue { key, value } = self.layout else { return false };
        self.names[key] == "key"
            && self.names[value] == "value"
            && (exported::is_guarded(cells[key]) || exported::is_guarded(cells[value]))
    }

    /// This is a fault of the header, though only a row reveals it: an empty margin is harmless.
    pub fn check_index_column(&self, cells: &[&str]) -> Result<(), String> {
        let is_stored = matches!(self.layout, Layout::WholeRow { .. });
        if is_stored && self.names[0].is_empty() && !is_blank(cells[0]) {
            return Err(INDEX_ADVICE.into());
        }
        Ok(())
    }

    /// The cells that become the key or part of the value. `cells` must fit the header.
    pub fn stored_cells<'a>(&self, cells: &[&'a str]) -> Vec<&'a str> {
        match self.layout {
            Layout::KeyAndValue { key, value } => vec![cells[key], cells[value]],
            Layout::Exported { columns, .. } => {
                columns.into_iter().flatten().map(|column| cells[column]).collect()
            }
            Layout::WholeRow { .. } => cells[..self.names.len()].to_vec(),
        }
    }

    pub fn record_of(&self, cells: &[&str]) -> Result<Record, String> {
        self.check_fit(cells)?;
        match self.layout {
            Layout::Exported { columns, deadline } => {
                let cell = |column: usize| cells[column];
                exported::parse(columns.map(|column| column.map_or("", cell)), deadline.map(cell))
            }
            Layout::KeyAndValue { key, value } => Record::new(key_in(cells, key)?, cells[value]),
            Layout::WholeRow { key } => Record::new(key_in(cells, key)?, self.json_of(cells)?),
        }
    }

    fn check_fit(&self, cells: &[&str]) -> Result<(), String> {
        let width = self.names.len();
        if cells.len() < width {
            return Err(format!(
                "it has only {} of the header's {width} columns; add the missing cells, and quote \
                 any cell that holds a line break",
                cells.len()
            ));
        }
        if !cells[width..].iter().copied().all(is_blank) {
            return Err(format!(
                "it has more cells than the header, which has {width}; name every column, and \
                 quote any cell that holds the delimiter"
            ));
        }
        if self.names.iter().zip(cells).all(|(name, cell)| name == trim(cell)) {
            return Err("it repeats the header, as joined files do; remove it".into());
        }
        Ok(())
    }

    fn json_of(&self, cells: &[&str]) -> Result<String, String> {
        let mut fields = Vec::new();
        for (number, (name, cell)) in (1..).zip(self.names.iter().zip(cells)) {
            if !name.is_empty() {
                fields.push((name.as_str(), *cell));
            } else if !is_blank(cell) {
                return Err(format!("column {number} has data but no name; name it in the header"));
            }
        }
        Ok(object_of(fields.into_iter()))
    }
}

fn key_in<'a>(cells: &[&'a str], column: usize) -> Result<&'a str, String> {
    let key = cells[column];
    let number = column + 1;
    if is_blank(key) {
        return Err(format!(
            "its key, in column {number}, is empty; fill it in, or remove the row"
        ));
    }
    // Nobody would find this key by its visible text.
    if key != trim(key) {
        return Err(format!(
            "its key, in column {number}, has white space around it; pass --trim to remove that"
        ));
    }
    Ok(key)
}

/// `None` if the table is not to be read as an export. Just `key` and `value` are too common to be
/// taken for one.
fn exported_layout(names: &[String], fields: Option<&Fields>) -> Result<Option<Layout>, String> {
    let columns = exported::COLUMNS.map(|name| position_of(names, name));
    let deadline = position_of(names, DEADLINE_FIELD);
    let [key, value, key_base64, value_base64] = columns;
    let has_entries = key.or(key_base64).is_some() && value.or(value_base64).is_some();
    if !has_entries || key_base64.or(value_base64).or(deadline).is_none() {
        return Ok(None);
    }

    let exported_width = columns.iter().chain([&deadline]).flatten().count();
    let problem = match fields {
        Some(chosen) if chosen.are_an_exports() => None,
        Some(_) if columns.contains(&None) => return Ok(None),
        // Read as ordinary records, an export would keep its guards and lose its binary entries.
        Some(_) => Some("it is the header of an export; leave out --key-field and --value-field"),
        None if names[0].is_empty() => Some(INDEX_ADVICE),
        None if names.len() > exported_width => Some(
            "it is an export with added columns; pass --key-field key --value-field value to ignore them",
        ),
        None => None,
    };
    if let Some(problem) = problem {
        return Err(problem.into());
    }

    for column in columns.into_iter().chain([deadline]).flatten() {
        if let Some(offset) = position_of(&names[column + 1..], &names[column]) {
            return Err(same_name(column, column + 1 + offset));
        }
    }
    Ok(Some(Layout::Exported { columns, deadline }))
}

fn plain_layout(names: &[String]) -> Result<Layout, String> {
    match (position_of(names, "key"), position_of(names, "value"), names.len()) {
        (Some(key), Some(value), 2) => Ok(Layout::KeyAndValue { key, value }),
        (Some(_), Some(_), 3) if names[0].is_empty() => Err(INDEX_ADVICE.into()),
        _ => Err(format!(
            "its columns are not just key and value; pass --key-field NAME, and note that \
             {HEADER_ADVICE}"
        )),
    }
}

fn chosen_layout(names: &[String], fields: &Fields) -> Result<Layout, String> {
    let key = find(names, &fields.key, "--key-field")?;
    if let Some(name) = &fields.value {
        return Ok(Layout::KeyAndValue { key, value: find(names, name, "--value-field")? });
    }

    let mut seen = HashMap::new();
    for (column, name) in names.iter().enumerate() {
        if let Some(earlier) = seen.insert(name, column)
            && !name.is_empty()
        {
            return Err(same_name(earlier, column));
        }
    }
    Ok(Layout::WholeRow { key })
}

fn position_of(names: &[String], wanted: &str) -> Option<usize> {
    names.iter().position(|name| name.eq_ignore_ascii_case(wanted))
}

/// The column that the user named with `option`. Case matters only between columns that differ in it.
fn find(names: &[String], wanted: &str, option: &str) -> Result<usize, String> {
    let wanted = trim(wanted);
    let mut columns: Vec<_> = (0..names.len()).collect();
    columns.retain(|column| names[*column].to_lowercase() == wanted.to_lowercase());
    if columns.iter().any(|column| names[*column] == wanted) {
        columns.retain(|column| names[*column] == wanted);
    }

    match columns[..] {
        [column] => Ok(column),
        [first, second, ..] => Err(same_name(first, second)),
        [] if wanted
            .split([',', ';', '|'])
            .all(|part| position_of(names, trim(part)).is_some()) =>
        {
            Err(format!(
                "{option} names several columns, but takes just one; choose one, or add a column \
                 that joins them"
            ))
        }
        [] => Err(format!(
            "the header has no column {wanted:?}; check {option} and --delimiter, and note that \
             {HEADER_ADVICE}"
        )),
    }
}

fn same_name(first: usize, second: usize) -> String {
    format!("columns {} and {} have the same name; rename one", first + 1, second + 1)
}

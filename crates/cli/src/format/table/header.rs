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

pub struct Header {
    /// Trimmed, and without the empty ones at the end.
    names: Vec<String>,
    layout: Layout,
}

/// Columns are counted from 0.
enum Layout {
    Exported {
        /// Where each of [`exported::COLUMNS`] is.
        columns: [usize; 4],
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
    /// Without `fields`, the columns must be those of an export, or just `key` and `value`.
    pub fn new(cells: &StringRecord, fields: Option<&Fields>) -> Result<Self, String> {
        let mut names: Vec<String> = cells.iter().map(|cell| trim(cell).into()).collect();
        while names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        let layout = match (positions_of(&names, exported::COLUMNS), fields) {
            (Some(columns), _) => exported_layout(columns, &names, fields)?,
            (None, Some(fields)) => chosen_layout(&names, fields)?,
            (None, None) => plain_layout(&names)?,
        };
        Ok(Self { names, layout })
    }

    /// Whether spaces around the cells are known to be data.
    pub fn is_exported(&self) -> bool {
        matches!(self.layout, Layout::Exported { .. })
    }

    /// The cells that become the key or part of the value. `cells` must fit the header.
    pub fn stored_cells<'a>(&self, cells: &[&'a str]) -> Vec<&'a str> {
        match self.layout {
            Layout::KeyAndValue { key, value } => vec![cells[key], cells[value]],
            _ => cells[..self.names.len()].to_vec(),
        }
    }

    pub fn record_of(&self, cells: &[&str]) -> Result<Record, String> {
        self.check_fit(cells)?;
        match self.layout {
            Layout::Exported { columns, deadline } => {
                let cell = |column: usize| cells[column];
                exported::parse(columns.map(cell), deadline.map(cell))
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
                "it has more cells than the header's {width} columns; name every column, and quote \
                 any cell that holds the delimiter"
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

/// Read as ordinary records, an export would keep its guards and lose its binary entries.
fn exported_layout(
    columns: [usize; 4],
    names: &[String],
    fields: Option<&Fields>,
) -> Result<Layout, String> {
    let deadline = positions_of(names, [DEADLINE_FIELD]).map(|[column]| column);
    let exported_width = columns.len() + usize::from(deadline.is_some());
    let problem = match fields {
        Some(chosen) if chosen.key != "key" || chosen.value.as_deref() != Some("value") => {
            "it is the header of an export; leave out --key-field and --value-field"
        }
        None if names.len() > exported_width => {
            "it is an export with added columns; pass --key-field key --value-field value to ignore them"
        }
        _ => return Ok(Layout::Exported { columns, deadline }),
    };
    Err(problem.into())
}

fn plain_layout(names: &[String]) -> Result<Layout, String> {
    let (Some([key, value]), 2) = (positions_of(names, ["key", "value"]), names.len()) else {
        return Err(format!(
            "its columns are not just key and value; pass --key-field NAME, and note that \
             {HEADER_ADVICE}"
        ));
    };
    Ok(Layout::KeyAndValue { key, value })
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

/// Where each of `wanted` is, if the header has them all.
fn positions_of<const N: usize>(names: &[String], wanted: [&str; N]) -> Option<[usize; N]> {
    let position = |wanted| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
    wanted.into_iter().map(position).collect::<Option<Vec<_>>>()?.try_into().ok()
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
        [] => Err(format!(
            "the header has no column {wanted:?}; check {option} and --delimiter, and note that \
             {HEADER_ADVICE}"
        )),
    }
}

fn same_name(first: usize, second: usize) -> String {
    format!("columns {} and {} have the same name; rename one", first + 1, second + 1)
}

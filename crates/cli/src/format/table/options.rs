//! How a table is to be read.

use crate::format::reader::Fields;

pub struct TableOptions {
    pub fields: Option<Fields>,
    /// The user's choice, which overrides the file's.
    pub delimiter: Option<u8>,
    /// The format's delimiter, which is tried first.
    pub usual_delimiter: u8,
    pub has_quoting: bool,
    pub trims_cells: bool,
}

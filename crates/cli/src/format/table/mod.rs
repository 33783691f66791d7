//! CSV and TSV, as spreadsheets save them and as `export` writes them.
//!
//! | Module | Job |
//! |---|---|
//! | `reader` | Makes a record of each row |
//! | `survey` | Finds the delimiter, and a header that is not the first row |
//! | `header` | Which columns hold the key and the value |
//! | `exported` | The columns that `export` writes, and their guard against formulas |
//! | `rows`, `syntax` | Rows of cells, each with its line |

pub mod exported;
mod header;
mod options;
mod reader;
mod rows;
mod survey;
mod syntax;

pub use options::TableOptions;
pub use reader::TableReader;

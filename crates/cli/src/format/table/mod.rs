//! CSV and TSV, as spreadsheets save them and as `export` writes them.
//!
//! | Module | Job |
//! |---|---|
//! | `reader` | Finds the delimiter, and makes a record of each row |
//! | `header` | Which columns hold the key and the value |
//! | `exported` | The columns that `export` writes, and their guard against formulas |
//! | `rows`, `syntax` | Rows of cells, each with its line |

pub mod exported;
mod header;
mod reader;
mod rows;
mod syntax;

pub use reader::{TableOptions, TableReader};

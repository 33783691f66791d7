//! The text formats that commands read and write.
//!
//! A fuzz target includes this folder by path. So it imports nothing else of this crate.

pub mod escape;
pub mod json;
pub mod json_records;
pub mod lines;
pub mod reader;
pub mod record;
pub mod table;
pub mod text;
pub mod time;

//! Reads records from a JSON array, or from objects that follow each other as in JSON Lines.

mod fields;
mod objects;
mod reader;

pub use reader::JsonReader;

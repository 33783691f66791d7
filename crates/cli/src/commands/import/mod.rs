//! `sealstone import`: stores the entries of a JSON, CSV or TSV file, or the keys of a server (`redis`).
//!
//! The JSON Lines of `export` are committed in batches as they are read (`load`). Every other file
//! is checked to its end first, and then committed at once (`staging`).

mod command;
mod destination;
mod faults;
mod load;
mod redis;
mod source;
mod spill;
mod staging;

pub use command::{Options, run};

//! `sealstone import DIR redis://…`: copies the keys of a running Redis or Valkey.
//!
//! Each key is copied as it was at one moment. A small key is read in one transaction. A large one
//! is read in pages under `WATCH`, and read again if it changed. The store gets a collection under a
//! temporary name, and renames it once it is whole.

mod collections;
mod command;
mod copy;
mod report;
mod source;
mod stop;
mod streams;
mod survey;
mod target;

pub use command::run;

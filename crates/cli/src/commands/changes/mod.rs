//! `sealstone changes`: prints the change feed, or a cursor in it.
//!
//! It reads through a replica, which takes no lock and so keeps no writer out.

mod command;
mod follow;
mod printer;
mod start;

pub use command::{Options, run};

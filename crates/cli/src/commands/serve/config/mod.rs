//! The configuration file. Its keys are the long names of the options, and its one table holds the users.

mod arguments;
mod file;
mod options;

pub use arguments::add_configured_options;
pub use options::{CommandLine, Configuration};

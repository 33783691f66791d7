//! The configuration file. Its keys are the long names of the options, and its one table holds the users.

mod file;
mod options;

pub use file::ConfigFile;
pub use options::add_configured_options;

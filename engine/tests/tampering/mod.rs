//! Everything that a hostile host can do to a store's files and to its clock.

mod clock;
mod files;
mod retained_logs;

//! Runs random steps against a store and against the model, and panics where they differ.

mod expected;
mod runner;
mod session;
mod step;

pub use self::runner::{Outcome, run, run_with, run_with_features};
pub use self::step::Step;

//! Crash tests: a workload is run again and again, with a fault at each of its operations in turn.
//!
//! Each run is a *trial*. It keeps a history of the states that the store may be found in, crashes,
//! recovers under more faults, and checks that the store holds one of those states.

mod feed_history;
mod history;
mod recovery;
mod sweep;
mod trial;
mod workload;

pub use self::sweep::CrashSweep;
pub use self::trial::Environment;

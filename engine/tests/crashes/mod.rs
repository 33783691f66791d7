//! Faults at every operation of whole workloads.

mod erasure;
#[cfg(unix)]
mod services;
mod storage;
mod ticks;

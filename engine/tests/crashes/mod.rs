//! Faults at every operation of whole workloads.

#[cfg(unix)]
mod services;
mod storage;
mod ticks;

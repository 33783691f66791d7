//! Locks, their order, and other ways for threads to wait for each other.
//!
//! [`rank`] lists the order in which locks are taken.

mod circuit_breaker;
mod lock;
pub(crate) mod rank;
mod signal;
mod single_flight;

pub(crate) use circuit_breaker::CircuitBreaker;
pub(crate) use lock::{Guard, Lock, wait, wait_at_most};
pub(crate) use signal::{Signal, Waiter, thread_waker};
pub(crate) use single_flight::SingleFlight;

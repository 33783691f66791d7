//! Features that meet each other.
#![cfg(unix)]

mod pairs;
mod rig;

//! The server beside real Redis, and under real applications. `cargo xtask services` runs these.

mod application_services;
mod differential_services;
mod harness;

//! What an operator does with `sealstone serve`: configures, administers, reloads and monitors it.

mod admin;
mod admin_access;
mod advice;
mod config;
pub mod harness;
mod monitoring;
mod reloading;

//! Runs scripts against a fake host.

mod cache;
mod commands;
mod damaged_input;
mod libraries;
mod limits;
mod sandbox;
mod support;

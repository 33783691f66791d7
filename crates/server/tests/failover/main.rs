//! Servers in this process that fail over. The tests take each server's steps, so no clock decides anything.
#![cfg(unix)]

mod cluster;
mod histories;
mod log;
mod network;
mod shared_disk;
mod takeovers;
mod trust;

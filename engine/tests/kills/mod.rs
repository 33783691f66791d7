//! Real processes on real directories, ended by SIGKILL.

mod consumer;
mod writer;

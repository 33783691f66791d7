//! What the commands that keep running share: `serve`, `volume serve`, `compactor`, `host` and
//! `changes --follow`.

pub mod descriptors;
mod http;
pub mod monitoring;
pub mod signals;
pub mod sockets;

//! What the commands that keep running share: `serve`, `volume serve`, `compactor`, `host` and
//! `changes --follow`.

pub mod descriptors;
pub mod signals;
pub mod sockets;

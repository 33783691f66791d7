//! What the event loop remembers about its clients, each by itself and all together. Nothing here does I/O,
//! and only the event loop's thread uses it.

mod blocked;
mod channels;
mod client;
mod memory;
mod output;
mod registry;
mod watches;

pub(crate) use blocked::{Block, BlockedClients, WakeOn};
pub(crate) use channels::{Channels, Message, Subscription};
pub(crate) use client::{
    Client, ClientHandle, ClientId, Peer, ReplyMode, Transaction, Wait, WaitReason,
};
pub(crate) use memory::MemoryBudget;
pub(crate) use registry::Clients;
pub(crate) use watches::Watches;

//! The limits that an operator sets on a server's connections and memory.

use std::time::Duration;

/// A server's limits. Beyond these a client waits or gets an error.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections. The default is 10,000. A server takes fewer if the soft limit on open files, as
    /// it is when the server is made, has no room for them beside `reserved_descriptors`.
    pub connections: usize,
    /// The open files that are kept from clients, for the store and the rest of the process. The default
    /// is 256, which suits one store with the default `max_open_files`.
    pub reserved_descriptors: usize,
    /// How long a connection may be silent, or leave its replies unread. One that is blocked or has
    /// subscribed may be silent for ever. The default is an hour.
    pub idle_time: Duration,
    /// The largest reply, and the largest request together with the connection's queued commands, watches
    /// and subscriptions. Each argument counts for 48 bytes more than its length. The default is 512 MiB.
    pub message_bytes: usize,
    /// The memory budget: what the requests and replies of all connections may take together. The default
    /// is 512 MiB.
    pub memory_bytes: usize,
    /// Even when the budget is spent, each connection may hold this much of requests, and as much of
    /// replies. The default is 16 KiB.
    pub small_message_bytes: usize,
    /// How many connections at a time may go over the budget, while others wait. The default is 1.
    pub large_messages: usize,
    /// When a connection has waited this long for memory, those that hold the most are closed. The default
    /// is 10 seconds.
    pub memory_wait_time: Duration,
    /// What unfinished `SCAN`s may hold together, before the oldest is dropped. The default is 16 MiB.
    pub cursor_bytes: usize,
    /// The size of a cache of the strings that were used last, as plaintext. With one, the server does not see what
    /// anything else writes to its store. The default is none.
    pub string_cache_bytes: usize,
    /// How long a script may run. The default is 5 seconds.
    pub script_time: Duration,
    /// How much memory a script may take. The cache of scripts may take as much. The default is 64 MiB.
    pub script_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 10_000,
            reserved_descriptors: 256,
            idle_time: Duration::from_secs(3600),
            message_bytes: 512 << 20,
            memory_bytes: 512 << 20,
            small_message_bytes: 16 << 10,
            large_messages: 1,
            memory_wait_time: Duration::from_secs(10),
            cursor_bytes: 16 << 20,
            string_cache_bytes: 0,
            script_time: Duration::from_secs(5),
            script_bytes: 64 << 20,
        }
    }
}

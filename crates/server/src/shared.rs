//! All that the event loop's thread keeps for all clients together, and the changes that concern several parts.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::clients::{
    BlockedClients, Channels, Client, Clients, MemoryBudget, Message, Subscription, Watches,
};
use crate::data::Dataset;
use crate::resp::Replies;
use crate::state::{LOG_TARGET, Server, Settings};
use crate::store::View;

/// What a watch, a subscription or a queued command takes in memory beside its own bytes.
pub(crate) const ITEM_OVERHEAD_BYTES: usize = 192;

pub(crate) struct Shared {
    pub server: Arc<Server>,
    pub settings: Arc<Settings>,
    pub data: Dataset,
    pub clients: Clients,
    pub channels: Channels,
    pub watches: Watches,
    pub blocked: BlockedClients,
    pub memory: MemoryBudget,
    /// What the present command has published. It is delivered only if the command is not undone.
    messages: Vec<Message>,
    message_bytes: usize,
    /// It is made for the first script, and is taken out while one runs.
    #[cfg(not(target_env = "sgx"))]
    pub scripts: Option<sealstone_lua::Scripts>,
    /// When the event loop last woke.
    pub now: Instant,
}

impl Shared {
    pub fn new(server: Arc<Server>) -> Self {
        let settings = server.settings();
        let view = View::new(settings.source.clone()).with_cache(server.limits.string_cache_bytes);
        let mut data = Dataset::new(view);
        data.filter = settings.event_filter;
        Self {
            data,
            clients: Clients::default(),
            channels: Channels::default(),
            watches: Watches::default(),
            blocked: BlockedClients::default(),
            memory: MemoryBudget::new(server.limits),
            messages: Vec::new(),
            message_bytes: 0,
            #[cfg(not(target_env = "sgx"))]
            scripts: None,
            now: Instant::now(),
            settings,
            server,
        }
    }

    /// Whether a reply that rests on the store must wait until the anchor has confirmed this writer.
    #[inline]
    pub fn confirms_reads(&self) -> bool {
        self.settings.confirms_reads && !self.data.view.source().is_read_only()
    }

    /// Whether the answer of what has just run must wait for the next commit.
    #[inline]
    pub fn must_hold_answer(&self) -> bool {
        let view = &self.data.view;
        view.has_touched_uncommitted_writes() || (self.confirms_reads() && view.has_touched_store())
    }

    /// A script could otherwise publish without end.
    pub fn queue_message(&mut self, message: Message) -> Outcome {
        self.message_bytes += message.channel.len() + message.payload.len() + size_of::<Message>();
        if self.message_bytes > self.server.limits.message_bytes {
            return Err(Abort::TooLarge);
        }
        self.messages.push(message);
        Ok(())
    }

    #[inline]
    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    #[inline]
    pub fn take_messages(&mut self) -> Vec<Message> {
        self.message_bytes = 0;
        std::mem::take(&mut self.messages)
    }

    pub fn unwatch_all(&mut self, client: &mut Client) {
        for (key, _) in std::mem::take(&mut client.watches) {
            client.memory.registered_bytes -= key.name.len() + ITEM_OVERHEAD_BYTES;
            self.watches.remove(key);
        }
    }

    pub fn subscribe(&mut self, client: &mut Client, kind: Subscription, name: &[u8]) {
        let name = Bytes::copy_from_slice(name);
        if client.subscriptions[kind as usize].insert(name.clone()) {
            client.memory.registered_bytes += name.len() + ITEM_OVERHEAD_BYTES;
            self.channels.subscribe(kind, name, client.id);
        }
    }

    pub fn unsubscribe(&mut self, client: &mut Client, kind: Subscription, name: &Bytes) {
        if client.subscriptions[kind as usize].remove(name) {
            client.memory.registered_bytes -= name.len() + ITEM_OVERHEAD_BYTES;
            self.channels.unsubscribe(kind, name, client.id);
        }
    }

    pub fn discard_transaction(&mut self, client: &mut Client) {
        client.transaction = None;
        self.unwatch_all(client);
    }

    /// Ends the client's transaction, watches and subscriptions.
    pub fn reset(&mut self, client: &mut Client) {
        self.discard_transaction(client);
        for kind in [Subscription::Channel, Subscription::Pattern] {
            for name in client.subscriptions[kind as usize].clone() {
                self.unsubscribe(client, kind, &name);
            }
        }
    }

    /// Ends a blocked client's wait with the reply that `write` adds.
    pub fn unblock(&mut self, client: &mut Client, write: impl FnOnce(&mut Replies)) {
        self.blocked.remove(client.id);
        let is_silent = client.wait.take().is_some_and(|wait| wait.is_silent);
        if !is_silent {
            let start = client.output.end();
            write(&mut client.output.replies);
            // That there was nothing to wait for may itself rest on a write.
            if self.data.view.has_uncommitted_writes() || self.confirms_reads() {
                self.clients.hold(client, start, 1);
            }
        }
        self.memory.recharge(client);
        self.clients.changed.push(client.id);
    }

    /// From now on the client gets nothing, and the event loop closes its connection.
    pub fn kill(&mut self, client: &mut Client) {
        client.is_killed = true;
        self.blocked.remove(client.id);
        self.reset(client);
        self.memory.recharge(client);
        self.clients.changed.push(client.id);
    }

    /// Kills a client for the memory that it holds.
    pub fn evict(&mut self, client: &mut Client) {
        let count = self.server.counters.evicted_connections.increment();
        if count.is_power_of_two() {
            let bytes = client.memory.charged_bytes;
            tracing::warn!(target: LOG_TARGET, count, bytes, "closed a connection that held too much memory");
        }
        self.kill(client);
    }

    /// Evicts clients in the order of their `size`, until the budget has `wanted_bytes` free. It spares those
    /// whose size is at most `spared_bytes`. No client may be borrowed.
    pub fn evict_largest(
        &mut self,
        wanted_bytes: usize,
        spared_bytes: usize,
        size: impl Fn(&Client) -> usize,
    ) {
        let clients = self.clients.iter().map(|(_, handle)| handle);
        let is_candidate = |client: &Client| size(client) > spared_bytes && !client.is_killed;
        let mut candidates =
            Vec::from_iter(clients.filter(|handle| is_candidate(&handle.borrow())).cloned());
        candidates.sort_by_key(|handle| Reverse(size(&handle.borrow())));
        for handle in candidates {
            if self.memory.free_bytes() >= wanted_bytes {
                break;
            }
            self.evict(&mut handle.borrow_mut());
        }
    }
}

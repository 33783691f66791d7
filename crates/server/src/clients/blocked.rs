//! The clients that wait in a command such as `BLPOP`, in the order in which they began to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::client::ClientId;
use crate::data::{Key, Kind};
use crate::resp::Request;

/// What a command waits for.
pub(crate) struct Block {
    pub keys: Vec<Key>,
    pub wake_on: WakeOn,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// What to run then, if not the same request.
    pub request: Option<Request>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WakeOn {
    /// A change after which the key has this type.
    Kind(Kind),
    AnyChange,
}

#[derive(Default)]
pub(crate) struct BlockedClients {
    clients: HashMap<ClientId, Blocked>,
    /// The clients that wait for each key, by their tickets.
    queues: HashMap<Key, BTreeMap<u64, ClientId>>,
    deadlines: BTreeSet<(Instant, ClientId)>,
    last_ticket: u64,
    /// How many clients wake on [`WakeOn::AnyChange`].
    any_change_count: usize,
    /// The keys that have changed since their clients last tried, in the order of the changes.
    changed_keys: VecDeque<Key>,
    is_changed: HashSet<Key>,
}

struct Blocked {
    keys: Vec<Key>,
    wake_on: WakeOn,
    deadline: Option<Instant>,
    ticket: u64,
}

pub(crate) struct Waiter {
    pub client: ClientId,
    pub wake_on: WakeOn,
    pub ticket: u64,
}

impl BlockedClients {
    pub fn len(&self) -> usize {
        self.clients.len()
    }

    pub fn has_waiters_for_any_change(&self) -> bool {
        self.any_change_count > 0
    }

    pub fn key_count(&self) -> usize {
        self.queues.len()
    }

    /// A client that is blocked already keeps its place and its deadline.
    pub fn add(&mut self, client: ClientId, block: &Block) {
        if self.clients.contains_key(&client) {
            return;
        }
        self.last_ticket += 1;
        self.any_change_count += usize::from(block.wake_on == WakeOn::AnyChange);
        let keys = Vec::from_iter(block.keys.iter().map(Key::copy));
        for key in &keys {
            self.queues.entry(key.clone()).or_default().insert(self.last_ticket, client);
        }
        let deadline = block.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        self.deadlines.extend(deadline.map(|deadline| (deadline, client)));
        self.clients.insert(
            client,
            Blocked { keys, wake_on: block.wake_on, deadline, ticket: self.last_ticket },
        );
    }

    #[inline]
    pub fn remove(&mut self, client: ClientId) {
        if self.clients.is_empty() {
            return;
        }
        let Some(blocked) = self.clients.remove(&client) else { return };
        self.any_change_count -= usize::from(blocked.wake_on == WakeOn::AnyChange);
        if let Some(deadline) = blocked.deadline {
            self.deadlines.remove(&(deadline, client));
        }
        for key in &blocked.keys {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            queue.remove(&blocked.ticket);
            if queue.is_empty() {
                self.queues.remove(key);
            }
        }
    }

    #[inline]
    pub fn note_change(&mut self, key: &Key) {
        if self.queues.contains_key(key) && self.is_changed.insert(key.clone()) {
            self.changed_keys.push_back(key.clone());
        }
    }

    pub fn note_change_to_all(&mut self) {
        for key in Vec::from_iter(self.queues.keys().cloned()) {
            self.note_change(&key);
        }
    }

    pub fn has_changed_keys(&self) -> bool {
        !self.changed_keys.is_empty()
    }

    #[inline]
    pub fn take_changed_key(&mut self) -> Option<Key> {
        let key = self.changed_keys.pop_front()?;
        self.is_changed.remove(&key);
        Some(key)
    }

    /// The first client that waits for `key` with a ticket after `ticket`.
    pub fn next_waiter(&self, key: &Key, ticket: u64) -> Option<Waiter> {
        let (ticket, client) = self.queues.get(key)?.range(ticket + 1..).next()?;
        Some(Waiter { client: *client, wake_on: self.clients[client].wake_on, ticket: *ticket })
    }

    /// The earliest deadline, and whose it is.
    pub fn next_deadline(&self) -> Option<(Instant, ClientId)> {
        self.deadlines.first().copied()
    }
}

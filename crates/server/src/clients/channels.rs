//! Who has subscribed to which channels and patterns.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::client::ClientId;
use crate::glob;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subscription {
    Channel,
    Pattern,
}

pub(crate) struct Message {
    pub channel: Bytes,
    pub payload: Bytes,
    /// For a keyspace notification, which reaches only the users of its database.
    pub database: Option<u8>,
}

/// It has a map for each kind of [`Subscription`].
#[derive(Default)]
pub(crate) struct Channels([BTreeMap<Bytes, BTreeSet<ClientId>>; 2]);

impl Channels {
    pub fn subscribe(&mut self, kind: Subscription, name: Bytes, client: ClientId) {
        self.0[kind as usize].entry(name).or_default().insert(client);
    }

    pub fn unsubscribe(&mut self, kind: Subscription, name: &Bytes, client: ClientId) {
        let subscriptions = &mut self.0[kind as usize];
        if let Some(subscribers) = subscriptions.get_mut(name) {
            subscribers.remove(&client);
            if subscribers.is_empty() {
                subscriptions.remove(name);
            }
        }
    }

    /// Those that have a subscriber.
    pub fn names(&self, kind: Subscription) -> impl ExactSizeIterator<Item = &Bytes> {
        self.0[kind as usize].keys()
    }

    pub fn subscriber_count(&self, channel: &Bytes) -> usize {
        self.0[Subscription::Channel as usize].get(channel).map_or(0, BTreeSet::len)
    }

    /// Who gets a message on `channel`, each with the pattern through which, if any.
    pub fn recipients(&self, channel: &Bytes) -> impl Iterator<Item = (ClientId, Option<&Bytes>)> {
        let [channels, patterns] = &self.0;
        let direct = channels.get(channel).into_iter().flatten().map(|client| (*client, None));
        let matching = patterns.iter().filter(move |(pattern, _)| glob::matches(pattern, channel));
        direct.chain(matching.flat_map(|(pattern, clients)| {
            clients.iter().map(move |client| (*client, Some(pattern)))
        }))
    }
}

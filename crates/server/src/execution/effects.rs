//! What a command's writes and messages mean for the other clients. No client may be borrowed here.

use bytes::Bytes;

use super::executor::Executor;
use crate::clients::{Client, ClientId, Message, WakeOn};
use crate::data::{Event, EventClass, Key};

/// A subscriber that has left more than this unread is closed, as in Redis.
const MAX_SUBSCRIBER_BACKLOG_BYTES: usize = 32 << 20;
/// The capacity that the list of events keeps for the next command.
const KEPT_EVENTS: usize = 64;
/// More than the headers of a message take.
const MESSAGE_OVERHEAD_BYTES: usize = 96;

/// Where a message comes from.
#[derive(Clone, Copy)]
struct Origin {
    client: Option<ClientId>,
    /// Whether it must wait for the next commit.
    is_held: bool,
}

impl Executor {
    /// Call this after each command. If its answer `is_held`, so are its messages.
    #[inline]
    pub(super) fn apply_effects(&mut self, client: Option<ClientId>, is_held: bool) {
        let origin = Origin { client, is_held };
        if std::mem::take(&mut self.shared.data.has_flushed) {
            self.shared.blocked.note_change_to_all();
        }

        let mut events = std::mem::take(&mut self.spare_events);
        self.shared.data.take_events(&mut events);
        for event in events.drain(..) {
            // A watch sees an expiry by itself, and one that began after the deadline has seen no change.
            if event.class != EventClass::Expired {
                self.shared.watches.note_write(&event.key);
            }
            self.shared.blocked.note_change(&event.key);
            if self.shared.data.filter.wants(event.class) {
                self.notify(&event, origin);
            }
        }
        events.shrink_to(KEPT_EVENTS);
        self.spare_events = events;

        if self.shared.has_messages() {
            for message in self.shared.take_messages() {
                self.deliver(&message, origin);
            }
        }
    }

    /// Runs the clients whose keys have changed, in the order in which they blocked.
    #[inline]
    pub fn serve_blocked_clients(&mut self) {
        while self.can_serve_blocked_clients() {
            let key = self.shared.blocked.take_changed_key().expect("a key has changed");
            self.serve_waiters_of(&key);
        }
    }

    /// While writes are paused, the clients keep their places in line.
    #[inline]
    pub fn can_serve_blocked_clients(&self) -> bool {
        self.shared.blocked.has_changed_keys() && !self.shared.data.view.are_writes_paused
    }

    fn serve_waiters_of(&mut self, key: &Key) {
        let mut ticket = 0;
        while let Some(waiter) = self.shared.blocked.next_waiter(key, ticket) {
            if self.shared.data.view.are_writes_paused {
                return self.shared.blocked.note_change(key);
            }
            ticket = waiter.ticket;
            self.shared.data.view.begin(usize::MAX);
            // If the store fails, the command meets that too, and answers with it.
            let is_woken = match (waiter.wake_on, self.shared.data.kind(key)) {
                (WakeOn::Kind(_), Ok(None))
                    if !self.shared.blocked.has_waiters_for_any_change() =>
                {
                    return;
                }
                (WakeOn::Kind(wanted), Ok(kind)) => kind == Some(wanted),
                _ => true,
            };
            if is_woken {
                let handle =
                    self.shared.clients.get(waiter.client).expect("a blocked client is connected");
                self.resume(&handle);
                self.shared.clients.changed.push(waiter.client);
            }
        }
    }

    #[cold]
    fn notify(&mut self, event: &Event, origin: Origin) {
        let Key { database, name } = &event.key;
        let filter = self.shared.data.filter;
        let message = |kind: &str, subject: &[u8], payload: Bytes| Message {
            channel: [format!("__key{kind}@{database}__:").as_bytes(), subject].concat().into(),
            payload,
            database: Some(*database),
        };
        if filter.wants_keyspace_channel() {
            self.deliver(&message("space", name, event.name.into()), origin);
        }
        if filter.wants_keyevent_channel() {
            self.deliver(&message("event", event.name.as_bytes(), name.clone()), origin);
        }
    }

    fn deliver(&mut self, message: &Message, origin: Origin) {
        let recipients = self.shared.channels.recipients(&message.channel);
        let recipients = Vec::from_iter(recipients.map(|(id, pattern)| (id, pattern.cloned())));
        let bytes = message.channel.len() + message.payload.len() + MESSAGE_OVERHEAD_BYTES;

        let mut has_made_room = false;
        for (id, pattern) in &recipients {
            let handle = self.shared.clients.get(*id).expect("a subscriber is connected");
            if !has_made_room && self.shared.memory.output_room(&handle.borrow()) < bytes {
                // A message cannot wait, so those who hold more than it takes make way.
                let spared_bytes = bytes.max(2 * self.shared.server.limits.small_message_bytes);
                let size = |client: &Client| match origin.client == Some(client.id) {
                    true => 0,
                    false => client.evictable_bytes(),
                };
                self.shared.evict_largest(bytes * recipients.len(), spared_bytes, size);
                has_made_room = true;
            }

            let client = &mut *handle.borrow_mut();
            if client.is_killed
                || message.database.is_some_and(|database| !client.user().may_use(database))
            {
                continue;
            }
            let is_behind = client.output.unsent_bytes() > MAX_SUBSCRIBER_BACKLOG_BYTES;
            let memory = &mut self.shared.memory;
            let has_room = memory.output_room(client) >= bytes
                || (client.output.unsent_bytes() == 0 && memory.request_permit(client));
            if is_behind || !has_room {
                self.shared.evict(client);
                continue;
            }

            let start = client.output.end();
            write_message(client, message, pattern.as_ref());
            if origin.is_held {
                self.shared.clients.hold(client, start, 0);
            }
            self.shared.memory.recharge(client);
            // One with earlier output is already due to be written to.
            if start == 0 {
                self.shared.clients.changed.push(*id);
            }
        }
    }
}

fn write_message(client: &mut Client, message: &Message, pattern: Option<&Bytes>) {
    let replies = &mut client.output.replies;
    match pattern {
        Some(pattern) => {
            replies.push(4);
            replies.text("pmessage");
            replies.text(pattern);
        }
        None => {
            replies.push(3);
            replies.text("message");
        }
    }
    replies.text(&message.channel);
    replies.text(&message.payload);
}

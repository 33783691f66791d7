//! The one memory budget of all clients.
//!
//! A client may take what the budget has left, and a small amount in any case. For more it needs a permit, of
//! which there are few. They go round in the order in which clients ask, and a client keeps one until it
//! holds little again. So messages of any size get through, and the total is bounded however many clients
//! send them. A client that waits is neither read nor run, and costs no time.

use std::collections::VecDeque;
use std::time::Instant;

use super::client::{Client, ClientId, WaitReason};
use crate::resp::ReplyLimit;
use crate::state::Limits;

/// The largest request of a client that has not logged in.
const UNAUTHENTICATED_REQUEST_BYTES: usize = 8 << 10;

pub(crate) struct MemoryBudget {
    limits: Limits,
    used_bytes: usize,
    free_permits: usize,
    /// Who waits for a permit. It may still list clients that have gone.
    waiting: VecDeque<ClientId>,
    /// When the line last moved or began. `None` if that has happened since [`MemoryBudget::is_stuck`].
    moved_at: Option<Instant>,
}

impl MemoryBudget {
    pub fn new(limits: Limits) -> Self {
        let free_permits = limits.large_messages.max(1);
        Self { limits, used_bytes: 0, free_permits, waiting: VecDeque::new(), moved_at: None }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    pub fn free_bytes(&self) -> usize {
        self.limits.memory_bytes.saturating_sub(self.used_bytes)
    }

    /// The most that the client's input may ever take, with what it keeps.
    #[inline]
    pub fn max_input_bytes(&self, client: &Client) -> usize {
        if client.user.is_some() {
            self.limits.message_bytes
        } else {
            UNAUTHENTICATED_REQUEST_BYTES
        }
    }

    /// How much more input the client may hold at the moment.
    #[inline]
    pub fn input_room(&self, client: &Client) -> usize {
        self.room(client, client.memory.input_bytes + client.kept_bytes())
    }

    /// How large the request that is arriving may be at the moment. It has been charged `counted_bytes` so far.
    #[inline]
    pub fn request_limit(&self, client: &Client, counted_bytes: usize) -> usize {
        counted_bytes.saturating_add(self.room(client, client.kept_bytes() + counted_bytes))
    }

    /// How much more output the client may hold at the moment.
    #[inline]
    pub fn output_room(&self, client: &Client) -> usize {
        self.room(client, client.output.unsent_bytes())
    }

    #[inline]
    pub fn reply_limit(&self, client: &Client) -> ReplyLimit {
        let room = self.output_room(client);
        let max_len = client.output.end().saturating_add(room.min(self.limits.message_bytes));
        ReplyLimit { max_len, is_temporary: room < self.limits.message_bytes }
    }

    /// Call this after the client's use has changed.
    #[inline]
    pub fn recharge(&mut self, client: &mut Client) {
        let bytes = match client.is_killed {
            true => 0,
            false => client.memory.input_bytes + client.kept_bytes() + client.output.memory_bytes(),
        };
        self.used_bytes = self.used_bytes - client.memory.charged_bytes + bytes;
        client.memory.charged_bytes = bytes;
    }

    /// Returns whether the client has a permit now. Otherwise it waits for one.
    pub fn request_permit(&mut self, client: &mut Client) -> bool {
        if !client.memory.has_permit && self.free_permits > 0 && self.waiting.is_empty() {
            self.grant_permit(client);
        }
        if !client.memory.has_permit && !client.memory.waits_for_permit {
            client.memory.waits_for_permit = true;
            self.waiting.push_back(client.id);
        }
        client.memory.has_permit
    }

    /// Takes back the client's permit, if it can do without.
    #[inline]
    pub fn release_permit_if_unneeded(&mut self, client: &mut Client) {
        let fits = self.used_bytes <= self.limits.memory_bytes
            || client.memory.charged_bytes <= self.limits.small_message_bytes;
        // The reply for which it has asked for the permit is yet to be made.
        let awaits_reply = || {
            !client.is_killed
                && (client.waits_for(WaitReason::Job) || client.waits_for(WaitReason::Retry))
        };
        if client.memory.has_permit && fits && !awaits_reply() {
            client.memory.has_permit = false;
            self.free_permits += 1;
        }
    }

    /// The next in line, if a permit is free. The caller passes it to [`MemoryBudget::grant_permit`].
    #[inline]
    pub fn next_to_permit(&mut self) -> Option<ClientId> {
        if self.free_permits == 0 {
            return None;
        }
        self.moved_at = None;
        self.waiting.pop_front()
    }

    pub fn grant_permit(&mut self, client: &mut Client) {
        self.free_permits -= 1;
        client.memory.has_permit = true;
        client.memory.waits_for_permit = false;
    }

    /// Whether the line has not moved for too long. Call this often.
    pub fn is_stuck(&mut self, now: Instant) -> bool {
        if self.waiting.is_empty() {
            return false;
        }
        now.duration_since(*self.moved_at.get_or_insert(now)) >= self.limits.memory_wait_time
    }

    #[inline]
    fn room(&self, client: &Client, held_bytes: usize) -> usize {
        if client.memory.has_permit {
            return usize::MAX;
        }
        self.free_bytes().max(self.limits.small_message_bytes.saturating_sub(held_bytes))
    }
}

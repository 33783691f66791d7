//! What happens without a request: timeouts, the sweep of expired keys, new settings, and sharing out memory.
//! No client may be borrowed here.

use std::sync::Arc;

use super::executor::Executor;
use super::workers::catch_panic;
use crate::abort::Abort;
use crate::clients::{Client, WaitReason};
use crate::commands::{Flags, TABLE};
use crate::resp::Replies;
use crate::state::Settings;
use crate::store::View;

impl Executor {
    /// Call this before running a client's requests. They then see the latest settings, commit and time.
    #[inline]
    pub fn refresh(&mut self) {
        if let Some(settings) = self.shared.server.take_new_settings() {
            self.apply_settings(settings);
        }
        self.shared.data.view.refresh();
    }

    pub fn time_out_blocked_clients(&mut self) {
        while let Some((deadline, id)) = self.shared.blocked.next_deadline()
            && deadline <= self.shared.now
        {
            let handle = self.shared.clients.get(id).expect("a blocked client is connected");
            self.shared.unblock(&mut handle.borrow_mut(), Replies::null_array);
        }
    }

    /// Passes on the permits that have become free.
    #[inline]
    pub fn grant_permits(&mut self) {
        while let Some(id) = self.shared.memory.next_to_permit() {
            if let Some(handle) = self.shared.clients.get(id) {
                self.shared.memory.grant_permit(&mut handle.borrow_mut());
                self.shared.clients.changed.push(id);
            }
        }
    }

    /// Call this a few times a second. Returns whether it has work left, and should be called again soon.
    pub fn tick(&mut self) -> bool {
        self.refresh();
        if self.shared.memory.is_stuck(self.shared.now) {
            self.evict_for_waiting_clients();
        }

        let Some(replica) = self.shared.settings.source.replica() else { return self.sweep() };
        if let Some(error) =
            replica.lag().error.filter(|_| self.shared.server.status().alarm.is_none())
        {
            self.shared.server.report(&error);
        }
        // A replica's keys change without any command.
        self.shared.blocked.note_change_to_all();
        self.serve_blocked_clients();
        false
    }

    /// Returns whether there is more to sweep.
    fn sweep(&mut self) -> bool {
        let data = &mut self.shared.data;
        let source = data.view.source();
        if source.is_read_only() || source.check().is_err() || data.view.are_writes_paused {
            return false;
        }

        data.view.begin(usize::MAX);
        let outcome = catch_panic(|| data.sweep());
        if outcome.is_err() {
            data.roll_back();
        }
        data.view.keep();
        self.apply_effects(None, true);
        self.serve_blocked_clients();
        self.commit_if_full();

        match outcome {
            // While commits fail, the same keys would come up again at once.
            Ok(has_more) => has_more && !self.has_last_commit_failed,
            Err(abort) => {
                if let Abort::Store(error) = abort {
                    self.shared.server.report(&error);
                }
                false
            }
        }
    }

    /// The clients with permits have not given them back in time, and the budget is spent.
    fn evict_for_waiting_clients(&mut self) {
        let limits = self.shared.server.limits;
        let holds_up_others =
            |client: &Client| client.memory.has_permit && !client.waits_for(WaitReason::Job);
        self.shared.evict_largest(usize::MAX, 0, |client| usize::from(holds_up_others(client)));

        self.shared.evict_largest(
            limits.memory_bytes / 2,
            2 * limits.small_message_bytes,
            Client::evictable_bytes,
        );
    }

    #[cold]
    fn apply_settings(&mut self, settings: Arc<Settings>) {
        let has_new_source = settings.source_number != self.shared.settings.source_number;
        if has_new_source {
            self.commit_all();
            let cache_bytes = self.shared.server.limits.string_cache_bytes;
            self.shared.data.view = View::new(settings.source.clone()).with_cache(cache_bytes);
            self.shared.watches.note_write_to_all();
            self.shared.blocked.note_change_to_all();
        }
        if settings.event_filter != self.shared.settings.event_filter {
            self.shared.data.filter = settings.event_filter;
        }
        self.shared.settings = settings.clone();

        for handle in Vec::from_iter(self.shared.clients.iter().map(|(_, handle)| handle.clone())) {
            let client = &mut *handle.borrow_mut();
            let is_outdated = client.peer.setup_number != settings.setup_number;
            let has_lost_login =
                client.user.as_ref().is_some_and(|user| !settings.is_logged_in(user));
            if (is_outdated && client.is_listening())
                || (has_lost_login && !is_outdated && !client.peer.is_owner)
            {
                self.shared.kill(client);
            } else if settings.source.is_read_only() && is_blocked_to_write(client) {
                let error = "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";
                self.shared.unblock(client, |replies| replies.error(error));
            }
        }
    }
}

fn is_blocked_to_write(client: &Client) -> bool {
    let wait = client.wait.as_ref().filter(|wait| wait.reason == WaitReason::Blocked);
    wait.is_some_and(|wait| {
        TABLE.find(&wait.request).is_ok_and(|command| command.flags.contains(Flags::WRITE))
    })
}

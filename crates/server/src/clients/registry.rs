//! All clients, and what the event loop must next do for each.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::client::{Client, ClientHandle, ClientId};

#[derive(Default)]
pub(crate) struct Clients {
    all: BTreeMap<ClientId, ClientHandle>,
    /// Those that something other than their own socket has changed. The event loop looks at them next.
    pub changed: Vec<ClientId>,
    /// The number of the commit that the open writes will be.
    open_commit: u64,
    /// Those with replies that wait for that commit.
    open_waiters: Vec<ClientId>,
    /// Those with replies that wait for the commit before it.
    committing_waiters: Vec<ClientId>,
}

impl Clients {
    pub fn add(&mut self, client: Client) -> ClientHandle {
        let id = client.id;
        let handle = Rc::new(RefCell::new(client));
        self.all.insert(id, handle.clone());
        handle
    }

    pub fn remove(&mut self, id: ClientId) {
        self.all.remove(&id);
    }

    pub fn get(&self, id: ClientId) -> Option<ClientHandle> {
        self.all.get(&id).cloned()
    }

    /// In the order in which they connected.
    pub fn iter(&self) -> impl Iterator<Item = (ClientId, &ClientHandle)> {
        self.all.iter().map(|(id, handle)| (*id, handle))
    }

    /// Holds back the client's output from `start` on, until all writes so far have been committed.
    #[inline]
    pub fn hold(&mut self, client: &mut Client, start: usize, reply_count: usize) {
        if client.output.hold(start, self.open_commit, reply_count) {
            self.open_waiters.push(client.id);
        }
    }

    pub fn wait_for_open_commit(&self) -> bool {
        !self.open_waiters.is_empty()
    }

    pub fn begin_commit(&mut self) {
        self.open_commit += 1;
        std::mem::swap(&mut self.open_waiters, &mut self.committing_waiters);
    }

    /// Lets out what has waited for the commit that was last begun.
    pub fn end_commit(&mut self) {
        for id in self.committing_waiters.drain(..) {
            if let Some(client) = self.all.get(&id) {
                client.borrow_mut().output.release(self.open_commit - 1);
                self.changed.push(id);
            }
        }
    }

    /// Answers all that waits for either commit with `error`. Returns how many requests that is.
    pub fn fail_commits(&mut self, error: &str) -> usize {
        let mut error_count = 0;
        for id in self.committing_waiters.drain(..).chain(self.open_waiters.drain(..)) {
            if let Some(client) = self.all.get(&id) {
                error_count += client.borrow_mut().output.fail(error);
                self.changed.push(id);
            }
        }
        error_count
    }
}

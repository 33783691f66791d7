//! One client's state, which its commands read and change.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use sealstone::ProofPages;

use super::output::Output;
use super::watches::Watch;
use crate::data::Key;
use crate::network::stream::Addresses;
use crate::resp::Request;
use crate::state::{ActiveTls, Role, Settings, User};

/// It is never used again.
pub(crate) type ClientId = u64;

/// Only the client whose command runs is borrowed for longer than a moment.
pub(crate) type ClientHandle = Rc<RefCell<Client>>;

pub(crate) struct Client {
    pub id: ClientId,
    pub peer: Peer,
    /// `None` until it has logged in.
    pub user: Option<Arc<User>>,
    pub database: u8,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub last_command: &'static str,
    pub connected_at: Instant,
    /// When it last sent or read anything.
    pub active_at: Instant,

    pub output: Output,
    pub reply_mode: ReplyMode,
    pub wait: Option<Wait>,
    /// The connection closes once its replies are sent.
    pub is_closing: bool,
    /// The connection closes at once.
    pub is_killed: bool,

    /// `None` outside `MULTI`.
    pub transaction: Option<Transaction>,
    pub watches: HashMap<Key, Watch>,
    /// A set for each kind of [`Subscription`](super::Subscription).
    pub subscriptions: [BTreeSet<Bytes>; 2],
    /// The pages of the last proof that the client has yet to fetch. A worker thread makes them.
    pub proof_pages: Arc<Mutex<Option<ProofPages>>>,

    pub memory: MemoryUse,
}

/// What the connection has shown about itself.
pub(crate) struct Peer {
    /// The setup under which it was accepted.
    pub setup_number: u64,
    pub addresses: Option<Addresses>,
    pub tls: Option<Arc<ActiveTls>>,
    pub is_owner: bool,
    /// Whether the socket or the certificate lets it in.
    pub is_admitted: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplyMode {
    On,
    Off,
    /// The next command gets no reply.
    SkipNext,
}

/// A request that has not been answered yet. No later one runs until it is.
pub(crate) struct Wait {
    pub request: Request,
    pub reason: WaitReason,
    /// What it counts for in the memory budget.
    pub bytes: usize,
    /// Whether the client has turned its reply off.
    pub is_silent: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WaitReason {
    Blocked,
    /// A worker thread has it, or soon will.
    Job,
    /// It writes, and writes are paused.
    Commit,
    /// It is run again at the client's next turn, which may have to wait for memory.
    Retry,
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub requests: Vec<Request>,
    pub bytes: usize,
    /// Whether a command has been refused.
    pub has_failed: bool,
}

#[derive(Default)]
pub(crate) struct MemoryUse {
    /// What has been received and not run.
    pub input_bytes: usize,
    /// The watches and the subscriptions.
    pub registered_bytes: usize,
    /// What the budget has last been told.
    pub charged_bytes: usize,
    /// Whether the client may go over the budget.
    pub has_permit: bool,
    pub waits_for_permit: bool,
}

impl Peer {
    /// Who the client is before it logs in.
    pub fn initial_user(&self, settings: &Settings) -> Option<Arc<User>> {
        if self.is_owner {
            return Some(User::without_password("owner", Role::Admin).into());
        }
        (self.is_admitted && !settings.needs_login()).then(|| settings.default_user.clone())
    }
}

impl Client {
    pub fn new(id: ClientId, peer: Peer, now: Instant) -> Self {
        Self {
            id,
            peer,
            user: None,
            database: 0,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            last_command: "NULL",
            connected_at: now,
            active_at: now,
            output: Output::default(),
            reply_mode: ReplyMode::On,
            wait: None,
            is_closing: false,
            is_killed: false,
            transaction: None,
            watches: HashMap::new(),
            subscriptions: Default::default(),
            proof_pages: Arc::default(),
            memory: MemoryUse::default(),
        }
    }

    /// For a command that needs a login.
    #[inline]
    pub fn user(&self) -> &Arc<User> {
        self.user.as_ref().expect("the command is not permitted before a login")
    }

    #[inline]
    pub fn subscription_count(&self) -> usize {
        self.subscriptions.iter().map(BTreeSet::len).sum()
    }

    #[inline]
    pub fn waits_for(&self, reason: WaitReason) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.reason == reason)
    }

    /// Whether it can get a reply or a message without sending anything more.
    pub fn is_listening(&self) -> bool {
        self.subscription_count() > 0 || self.waits_for(WaitReason::Blocked)
    }

    /// What closing it would free. A job would go on all the same.
    pub fn evictable_bytes(&self) -> usize {
        if self.waits_for(WaitReason::Job) { 0 } else { self.memory.charged_bytes }
    }

    /// What earlier requests have left behind. It counts against the size of the next.
    #[inline]
    pub fn kept_bytes(&self) -> usize {
        let queued_bytes = self.transaction.as_ref().map_or(0, |transaction| transaction.bytes);
        queued_bytes
            + self.memory.registered_bytes
            + self.wait.as_ref().map_or(0, |wait| wait.bytes)
    }
}

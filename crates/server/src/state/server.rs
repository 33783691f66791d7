//! The handle through which a program runs a server. `event_loop/listener.rs` has the methods that start
//! it, stop it and give it connections.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use sealstone::tee::Attester;
use sealstone::{Db, Error, ErrorKind, Replica, Result};

use super::cursors::Cursors;
use super::limits::Limits;
use super::settings::{ActiveTls, Settings, Setup};
use super::status::{Counters, Status};
use super::users::{Role, User};
use crate::data::EventFilter;
use crate::network::poller::Waker;
use crate::network::stream::{Accepted, ConnectionCount};
use crate::network::tls::{self, Tls};
use crate::provision::Provision;
use crate::store::Source;
use crate::sync::locked;

/// A server. It takes connections once it has a [`Setup`] and a listener.
///
/// While it serves a store, nothing else in the process may write the keys that clients use.
pub struct Server {
    pub(crate) limits: Limits,
    pub(crate) attester: Option<Mutex<Box<dyn Attester>>>,
    pub(crate) owner: Option<Owner>,
    pub(crate) admin_handler: Mutex<Option<Arc<AdminFn>>>,
    pub(crate) cursors: Cursors,
    pub(crate) counters: Counters,
    pub(crate) connection_count: ConnectionCount,
    /// The connections that the event loop has yet to pick up.
    pub(crate) arrivals: Mutex<Vec<Arrival>>,
    pub(crate) waker: Waker,
    pub(crate) event_loop: Mutex<Option<JoinHandle<()>>>,
    pub(crate) is_shutting_down: AtomicBool,
    settings: Mutex<Arc<Settings>>,
    /// Whether the event loop has yet to see the latest settings.
    has_new_settings: AtomicBool,
    started: Instant,
}

pub(crate) struct Arrival {
    pub accepted: Accepted,
    /// The settings at the time.
    pub settings: Arc<Settings>,
}

/// The one client who may send `SEALSTONE.PROVISION`.
pub struct Owner {
    pub(crate) public_key: Vec<u8>,
    pub(crate) provision: Box<ProvisionFn>,
}

type ProvisionFn = dyn Fn(&Server, Provision) -> Result<()> + Send + Sync;
type AdminFn = dyn Fn(&Db, &[u8]) -> Result<Vec<u8>> + Send + Sync;

impl Owner {
    /// The owner is whoever holds the key of `certificate`, which is PEM. Its names and dates do not
    /// matter. `provision` carries out the owner's requests.
    pub fn new(
        certificate: &[u8],
        provision: impl Fn(&Server, Provision) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let chain = sealstone_cloud::tls::certificates("the owner's certificate", certificate)?;
        let public_key = tls::public_key(&chain[0])
            .ok_or_else(|| tls::unusable("the owner's is not X.509 version 3"))?;
        Ok(Self { public_key, provision: Box::new(provision) })
    }
}

impl Server {
    /// A server whose event loop has not been started.
    pub(crate) fn unstarted(
        limits: Limits,
        attester: Option<Box<dyn Attester>>,
        owner: Option<Owner>,
        waker: Waker,
    ) -> Result<Self> {
        Ok(Self {
            limits,
            attester: attester.map(Mutex::new),
            owner,
            admin_handler: Mutex::default(),
            cursors: Cursors::new(limits.cursor_bytes)?,
            counters: Counters::default(),
            connection_count: ConnectionCount::default(),
            arrivals: Mutex::default(),
            waker,
            event_loop: Mutex::default(),
            is_shutting_down: AtomicBool::new(false),
            settings: Mutex::default(),
            has_new_settings: AtomicBool::new(false),
            started: Instant::now(),
        })
    }

    /// Replaces the setup. Connections from before get nothing more, and are closed when they next send
    /// anything. A replica that is being followed stays in the place of the setup's store.
    pub fn set_up(&self, setup: Setup) -> Result<()> {
        let default_user = match setup.password {
            Some(password) => User::new(User::DEFAULT_NAME, password, Role::Writer)?,
            None => User::without_password(User::DEFAULT_NAME, Role::Writer),
        };
        let tls = setup.tls.map(|tls| self.activate(tls)).transpose()?;

        self.change_settings(|settings| {
            settings.setup_number += 1;
            settings.tls = tls;
            settings.default_user = default_user.into();
            if settings.source.replica().is_none() {
                settings.replace_source(Source::Store(setup.store));
            }
        });
        Ok(())
    }

    /// Sets the users beside `default`, who is a writer with the setup's password unless one of these has
    /// that name. The connections of a user who is removed or changed are closed.
    pub fn set_users(&self, mut users: Vec<User>) -> Result<()> {
        users.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(twins) = users.windows(2).find(|pair| pair[0].name == pair[1].name) {
            let message = format!("two users are called {:?}; rename one", twins[0].name);
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.change_settings(|settings| settings.users = users.into_iter().map(Arc::new).collect());
        Ok(())
    }

    /// Replaces the certificate and the clients' authority for new connections. Open ones stay.
    pub fn replace_tls(&self, tls: Tls) -> Result<()> {
        let tls = self.activate(tls)?;
        self.change_settings(|settings| settings.tls = Some(tls));
        Ok(())
    }

    /// Serves the latest state of `replica` from now on. Connections stay.
    pub fn follow(&self, replica: Replica) {
        self.change_settings(|settings| settings.replace_source(Source::Replica(replica)));
    }

    /// Serves `db` from now on, in place of a replica or another store. Connections stay.
    pub fn promote(&self, db: Db) {
        self.change_settings(|settings| settings.replace_source(Source::Store(Ok(db))));
    }

    /// From now on, a reply that rests on the store waits until the anchor has confirmed that no other
    /// writer has taken over. One confirmation serves all who wait. This does not apply to a replica.
    pub fn confirm_reads(&self) {
        self.change_settings(|settings| settings.confirms_reads = true);
    }

    /// Chooses the keyspace notifications, by the letters of Redis's `notify-keyspace-events`.
    pub fn set_keyspace_events(&self, letters: &str) -> Result<()> {
        let filter = EventFilter::parse(letters.as_bytes()).ok_or_else(|| {
            let message = format!("notify-keyspace-events is {letters:?}: {}", EventFilter::SYNTAX);
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        self.change_settings(|settings| settings.event_filter = filter);
        Ok(())
    }

    /// Has `handler` answer `SEALSTONE.ADMIN PAYLOAD`, which only an administrator and the owner may send.
    ///
    /// It runs on a thread of its own, for one request at a time, after the client's earlier writes have
    /// been committed. Its bytes are the reply.
    pub fn on_admin_request(
        &self,
        handler: impl Fn(&Db, &[u8]) -> Result<Vec<u8>> + Send + Sync + 'static,
    ) {
        *locked(&self.admin_handler) = Some(Arc::new(handler));
    }

    /// The store that is served, or the replica's latest state.
    pub fn db(&self) -> Result<Db> {
        self.settings().source.db()
    }

    /// Notes an error that was met outside a client's command. `Tampered`, `Rollback` and `Fenced` are
    /// logged, and raise the [alarm](Status::alarm).
    pub fn report(&self, error: &Error) {
        self.counters.report(error);
    }

    /// The server's state and counters.
    pub fn status(&self) -> Status {
        let counters = &self.counters;
        let replica_lag = self.settings().source.replica().map(|replica| replica.lag().time);
        Status {
            is_replica: replica_lag.is_some(),
            replica_lag,
            uptime: self.started.elapsed(),
            connections: self.connection_count.get(),
            blocked_clients: counters.blocked_clients.load(Ordering::Relaxed),
            memory_bytes: counters.memory_bytes.load(Ordering::Relaxed),
            total_connections: counters.total_connections.get(),
            rejected_connections: counters.rejected_connections.get(),
            evicted_connections: counters.evicted_connections.get(),
            failed_logins: counters.failed_logins.get(),
            rounds: counters.rounds.get(),
            commands: counters.commands.get(),
            error_replies: counters.error_replies.get(),
            commits: counters.commits.get(),
            failed_commits: counters.failed_commits.get(),
            tampered: counters.tampered.get(),
            rollbacks: counters.rollbacks.get(),
            fenced: counters.fenced.get(),
            alarm: locked(&counters.alarm).clone(),
        }
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        locked(&self.settings).clone()
    }

    /// For the event loop alone.
    #[inline]
    pub(crate) fn take_new_settings(&self) -> Option<Arc<Settings>> {
        let has_changed = self.has_new_settings.load(Ordering::Acquire)
            && self.has_new_settings.swap(false, Ordering::AcqRel);
        has_changed.then(|| self.settings())
    }

    fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        let mut current = locked(&self.settings);
        let mut new = Settings::clone(&current);
        change(&mut new);
        let has_new_source = new.source_number != current.source_number;
        // The old store may close when it is dropped, which is no work for under the lock.
        let _old = std::mem::replace(&mut *current, Arc::new(new));
        drop(current);

        if has_new_source {
            locked(&self.counters.alarm).take();
        }
        self.has_new_settings.store(true, Ordering::Release);
        self.waker.wake();
    }

    fn activate(&self, tls: Tls) -> Result<Arc<ActiveTls>> {
        let owner_key = self.owner.as_ref().map(|owner| &owner.public_key[..]);
        Ok(Arc::new(ActiveTls { config: tls.config(owner_key)?, settings: tls }))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("limits", &self.limits).finish_non_exhaustive()
    }
}

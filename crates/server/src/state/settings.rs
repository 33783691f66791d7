//! The store, the certificate and the users that a server has at one time.

use std::sync::Arc;

use rustls::ServerConfig;
use sealstone::{Db, Error, ErrorKind, Result};

use super::users::{Role, User, password_hash};
use crate::data::EventFilter;
use crate::network::tls::Tls;
use crate::store::Source;

/// What is served, and to whom.
///
/// A client must log in if there is a password, or a [`User`]. Over TCP it also needs a certificate if `tls`
/// has a client authority. With none of the three, only the owner gets in over TCP.
pub struct Setup<'a> {
    /// The store, or why there is none to serve.
    pub store: Result<Db>,
    /// Without it, TCP connections are closed at once.
    pub tls: Option<Tls>,
    /// That of the user `default`.
    pub password: Option<&'a str>,
}

/// Each change makes a new one, which the event loop picks up before it runs another command.
#[derive(Clone)]
pub(crate) struct Settings {
    pub source: Source,
    /// Rises whenever `source` is replaced.
    pub source_number: u64,
    /// Rises with each [`Setup`]. A connection lasts only as long as the one under which it was accepted.
    pub setup_number: u64,
    pub tls: Option<Arc<ActiveTls>>,
    pub default_user: Arc<User>,
    /// One that is called `default` takes the place of `default_user`.
    pub users: Vec<Arc<User>>,
    /// Whether a reply that rests on the store waits until the anchor has confirmed this writer.
    pub confirms_reads: bool,
    /// The operator's choice, which `CONFIG SET` overrides until the next.
    pub event_filter: EventFilter,
}

pub(crate) struct ActiveTls {
    pub settings: Tls,
    pub config: Arc<ServerConfig>,
}

impl Default for Settings {
    fn default() -> Self {
        let no_store = Error::new(ErrorKind::Unavailable, "the server has no store yet; try again");
        Self {
            source: Source::Store(Err(no_store)),
            source_number: 0,
            setup_number: 0,
            tls: None,
            default_user: User::without_password(User::DEFAULT_NAME, Role::Writer).into(),
            users: Vec::new(),
            confirms_reads: false,
            event_filter: EventFilter::default(),
        }
    }
}

impl Settings {
    pub fn needs_login(&self) -> bool {
        self.default_user.has_password() || !self.users.is_empty()
    }

    pub fn user(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.users.iter().chain([&self.default_user]).find(|user| user.name.as_bytes() == name)
    }

    /// Whether a client that has become `user` may stay so.
    pub fn is_logged_in(&self, user: &Arc<User>) -> bool {
        self.user(user.name.as_bytes()) == Some(user)
            && (user.has_password() || !self.needs_login())
    }

    /// It takes as long for a name that is unknown.
    pub fn log_in(&self, name: &[u8], password: &[u8]) -> Option<Arc<User>> {
        let given = password_hash(password);
        self.user(name).filter(|user| user.is_password(&given) || !self.needs_login()).cloned()
    }

    pub(super) fn replace_source(&mut self, source: Source) {
        self.source = source;
        self.source_number += 1;
    }
}

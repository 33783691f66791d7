//! Who may log in, and what each may do.

use std::fmt;

use sealstone::{Error, ErrorKind, Result};
use sealstone_crypto::{Mac, hash};

use crate::data::DATABASE_COUNT;

const ALL_DATABASES: u16 = u16::MAX;
const MAX_NAME_BYTES: usize = 128;

/// What a user may do. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Reads keys, and subscribes to channels.
    Reader,
    /// Also writes keys, and publishes.
    Writer,
    /// Also sends `SEALSTONE.ADMIN`, and sees and closes the connections of other users.
    Admin,
}

/// Someone who logs in with `AUTH`.
#[derive(Clone, PartialEq)]
pub struct User {
    pub(crate) name: String,
    /// It is a [`Mac`] so that comparing it takes constant time.
    password_hash: Option<Mac>,
    pub(crate) role: Role,
    /// A bit for each database.
    databases: u16,
}

impl User {
    /// The name of the user that `AUTH` means if it is given none.
    pub(crate) const DEFAULT_NAME: &str = "default";

    /// A user who may use all databases.
    pub fn new(name: &str, password: &str, role: Role) -> Result<Self> {
        let is_printable = name.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_printable || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(invalid("a user's name must be 1 to 128 ASCII letters, digits or signs"));
        }
        if password.is_empty() {
            return Err(invalid("the clients' password is empty; choose one"));
        }
        let password_hash = Some(password_hash(password.as_bytes()));
        Ok(Self { password_hash, ..Self::without_password(name, role) })
    }

    /// Limits the user to these databases. An administrator cannot be limited.
    pub fn databases(mut self, databases: impl IntoIterator<Item = u8>) -> Result<Self> {
        if self.role == Role::Admin {
            return Err(invalid(
                "an administrator can back up all databases, and so cannot be limited to some",
            ));
        }
        self.databases = 0;
        for database in databases {
            if database >= DATABASE_COUNT {
                return Err(invalid("the databases are numbered from 0 to 15"));
            }
            self.databases |= 1 << database;
        }
        Ok(self)
    }

    pub(crate) fn without_password(name: &str, role: Role) -> Self {
        Self { name: name.into(), password_hash: None, role, databases: ALL_DATABASES }
    }

    pub(crate) fn has_password(&self) -> bool {
        self.password_hash.is_some()
    }

    pub(crate) fn is_password(&self, given: &Mac) -> bool {
        self.password_hash.as_ref() == Some(given)
    }

    #[inline]
    pub(crate) fn may_use(&self, database: u8) -> bool {
        self.databases >> database & 1 == 1
    }

    pub(crate) fn may_use_all_databases(&self) -> bool {
        self.databases == ALL_DATABASES
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User")
            .field("name", &self.name)
            .field("role", &self.role)
            .finish_non_exhaustive()
    }
}

pub(super) fn password_hash(password: &[u8]) -> Mac {
    Mac::from_bytes(hash(password))
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

//! A key in one of the databases, and where its entries are.

use std::borrow::Cow;

use bytes::Bytes;

use crate::store::{KeyspaceId, Span};

pub(crate) const DATABASE_COUNT: u8 = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub database: u8,
    pub name: Bytes,
}

impl Key {
    /// For a key that is kept, since its name would keep the whole buffer of its request alive.
    pub fn copy(&self) -> Self {
        Self { database: self.database, name: Bytes::copy_from_slice(&self.name) }
    }

    /// Where its value is, if that is a string.
    #[inline]
    pub(super) fn string_entry(&self) -> (KeyspaceId, Cow<'_, [u8]>) {
        let area = StringArea::of(self.database);
        (area.keyspace, area.stored_key(&self.name))
    }

    /// The database's number, and then the name.
    #[inline]
    pub(super) fn with_database(&self) -> Vec<u8> {
        [&[self.database], &self.name[..]].concat()
    }
}

/// Where a database keeps its strings.
pub(super) struct StringArea {
    pub keyspace: KeyspaceId,
    prefix: Option<u8>,
}

impl StringArea {
    #[inline]
    pub fn of(database: u8) -> Self {
        match database {
            0 => Self { keyspace: KeyspaceId::Default, prefix: None },
            _ => Self { keyspace: KeyspaceId::Strings, prefix: Some(database) },
        }
    }

    #[inline]
    pub fn stored_key<'a>(&self, name: &'a [u8]) -> Cow<'a, [u8]> {
        match self.prefix {
            Some(database) => [&[database], name].concat().into(),
            None => name.into(),
        }
    }

    pub fn span(&self, names: &Span) -> Span {
        names.under(self.prefix.as_slice())
    }

    pub fn name(&self, stored_key: &Bytes) -> Bytes {
        stored_key.slice(self.prefix.as_slice().len()..)
    }
}

//! The keyspaces that the server uses. `docs/formats.md` has the layout of their entries.

use sealstone::{DEFAULT_KEYSPACE, Db, Keyspace, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyspaceId {
    /// The strings of database 0, under their own keys.
    Default,
    /// The strings of the other databases.
    Strings,
    /// One record for each key that holds a collection.
    Records,
    /// The members of all collections.
    Members,
    /// The keys whose expiry takes work, in the order of their deadlines.
    Deadlines,
}

impl KeyspaceId {
    pub(super) const ALL: [Self; 5] =
        [Self::Default, Self::Strings, Self::Records, Self::Members, Self::Deadlines];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Default => DEFAULT_KEYSPACE,
            Self::Strings => "sealstone.server.strings",
            Self::Records => "sealstone.server.records",
            Self::Members => "sealstone.server.members",
            Self::Deadlines => "sealstone.server.deadlines",
        }
    }

    /// A store gets each of the server's own keyspaces with the first write to it.
    pub(super) fn find_or_create(self, db: &Db) -> Result<Keyspace> {
        if let Some(keyspace) = db.find_keyspace(self.name())? {
            return Ok(keyspace);
        }
        // A release that knows only format 1 would serve the store as if these keys were missing.
        db.upgrade_format()?;
        db.keyspace(self.name())
    }
}

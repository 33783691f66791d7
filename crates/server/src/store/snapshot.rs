//! Where the committed data comes from, and all of it at one moment.

use std::cell::OnceCell;
use std::time::Duration;

use sealstone::{Db, Keyspace, Replica, Result};

use super::keyspace::KeyspaceId;
use super::value::{Millis, to_millis};

#[derive(Clone)]
pub(crate) enum Source {
    /// The store, or why there is none to serve.
    Store(Result<Db>),
    Replica(Replica),
}

pub(super) struct Snapshot {
    pub db: Db,
    /// Whether the store was neither closed nor fenced. Nothing else would tell a reader of a cache.
    pub is_healthy: bool,
    snapshot: sealstone::Snapshot,
    /// Each is looked up when it is first read. It is `None` if the store does not have it yet.
    keyspaces: [OnceCell<Option<Keyspace>>; KeyspaceId::ALL.len()],
    time: OnceCell<Millis>,
}

impl Source {
    /// The store, or the replica's latest state.
    pub fn db(&self) -> Result<Db> {
        match self {
            Self::Store(store) => store.clone(),
            Self::Replica(replica) => replica.current(),
        }
    }

    /// Fails if there is no store to serve.
    pub fn check(&self) -> Result<()> {
        self.db().map(drop)
    }

    pub fn replica(&self) -> Option<&Replica> {
        match self {
            Self::Store(_) => None,
            Self::Replica(replica) => Some(replica),
        }
    }

    #[inline]
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Store(store) => store.as_ref().is_ok_and(Db::is_read_only),
            Self::Replica(_) => true,
        }
    }
}

impl Snapshot {
    pub fn take(source: &Source) -> Result<Self> {
        let db = source.db()?;
        Ok(Self {
            is_healthy: db.check_health().is_ok(),
            snapshot: db.snapshot(),
            db,
            keyspaces: Default::default(),
            time: OnceCell::new(),
        })
    }

    #[inline]
    pub fn keyspace(&self, id: KeyspaceId) -> Result<Option<&Keyspace>> {
        let cell = &self.keyspaces[id as usize];
        if let Some(keyspace) = cell.get() {
            return Ok(keyspace.as_ref());
        }
        let keyspace = match id {
            KeyspaceId::Default => Some(self.snapshot.keyspace(self.db.default_keyspace())?),
            _ => match self.db.find_keyspace(id.name())? {
                Some(latest) => Some(self.snapshot.keyspace(&latest)?),
                None => None,
            },
        };
        Ok(cell.get_or_init(|| keyspace).as_ref())
    }

    pub fn time(&self) -> Result<Millis> {
        if let Some(time) = self.time.get() {
            return Ok(*time);
        }
        let default = self.keyspace(KeyspaceId::Default)?.expect("every store has that keyspace");
        let time = to_millis(default.deadline_after(Duration::ZERO)?);
        Ok(*self.time.get_or_init(|| time))
    }
}

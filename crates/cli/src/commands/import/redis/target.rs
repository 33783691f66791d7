//! The store that keys are copied to. It is opened by the first write, so that an import which is
//! refused before then leaves no empty store.

use bytes::Bytes;
use sealstone::{Db, ErrorKind};
use sealstone_server::LocalClient;

use super::stop::Stop;
use crate::failure::Failure;
use crate::open::{note_upgrade, run_and_close};

/// Where a collection is built. The name is fixed, so that the next import removes what an
/// interrupted one has left.
pub const PARTIAL_KEY: &[u8] = b"sealstone:import:partial";

pub struct Target<'a> {
    open_store: &'a dyn Fn() -> Result<Db, Failure>,
    store: Option<Store>,
    /// The database that the next write goes to.
    pub database: u32,
}

pub struct Store {
    db: Db,
    client: LocalClient,
    old_format: u16,
    selected: Option<u32>,
}

impl<'a> Target<'a> {
    pub fn new(open_store: &'a dyn Fn() -> Result<Db, Failure>) -> Self {
        Self { open_store, store: None, database: 0 }
    }

    /// Runs a command, and returns its reply in RESP2. If the store refuses it, the key is left out.
    pub fn call(&mut self, command: &[&[u8]]) -> Result<Vec<u8>, Stop> {
        self.open()?.call(command).map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => Stop::LeftOut(error.to_string()),
            _ => Stop::Failed(error.into()),
        })
    }

    pub fn set(&mut self, key: &[u8], value: &[u8], deadline_ms: Option<i64>) -> Result<(), Stop> {
        if let Some(deadline_ms) = deadline_ms {
            self.call(&[b"SET", key, value, b"PXAT", deadline_ms.to_string().as_bytes()])?;
            return Ok(());
        }
        self.call(&[b"SET", key, value])?;
        // The keyspace may have a default TTL.
        self.call(&[b"PERSIST", key])?;
        Ok(())
    }

    /// Makes the partial key, which is now whole, replace `key`.
    pub fn publish(&mut self, key: &[u8], deadline_ms: Option<i64>) -> Result<(), Stop> {
        match deadline_ms {
            Some(ms) => self.call(&[b"PEXPIREAT", PARTIAL_KEY, ms.to_string().as_bytes()])?,
            None => self.call(&[b"PERSIST", PARTIAL_KEY])?,
        };
        let Err(refusal) = self.call(&[b"RENAME", PARTIAL_KEY, key]) else { return Ok(()) };

        let has_expired = matches!(refusal, Stop::LeftOut(_))
            && self.call(&[b"EXISTS", PARTIAL_KEY])? == b":0\r\n";
        if !has_expired {
            return Err(refusal);
        }
        self.call(&[b"DEL", key])?;
        Ok(())
    }

    /// Removes what has been written of a key that will not be published.
    pub fn discard_partial_key(&mut self) -> Result<(), Failure> {
        if let Some(store) = &mut self.store {
            store.call(&[b"DEL", PARTIAL_KEY])?;
        }
        Ok(())
    }

    /// Opens or creates the store if need be, and selects the database.
    pub fn open(&mut self) -> Result<&mut Store, Failure> {
        let store = match self.store.take() {
            Some(store) => store,
            None => Store::new((self.open_store)()?)?,
        };
        let store = self.store.insert(store);
        if store.selected != Some(self.database) {
            store.call(&[b"SELECT", self.database.to_string().as_bytes()])?;
            store.selected = Some(self.database);
            store.call(&[b"DEL", PARTIAL_KEY])?;
        }
        Ok(store)
    }

    /// Commits the keys that are whole and closes the store, whatever the import's `outcome`.
    pub fn close(mut self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        let discarded = self.discard_partial_key();
        let Some(Store { db, mut client, old_format, .. }) = self.store else { return outcome };
        run_and_close(db, move |db| {
            let committed = client.commit().map_err(Failure::from);
            note_upgrade(db, old_format, "the imported keys");
            outcome.and(discarded).and(committed)
        })
    }
}

impl Store {
    fn new(db: Db) -> Result<Self, Failure> {
        let old_format = db.format_version();
        Ok(Self { client: LocalClient::new(&db)?, db, old_format, selected: None })
    }

    fn call(&mut self, command: &[&[u8]]) -> sealstone::Result<Vec<u8>> {
        let command: Vec<_> = command.iter().map(|word| Bytes::copy_from_slice(word)).collect();
        self.client.call(&command)
    }
}

//! Sealstone, as an engine of the race.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sealstone::{Builder, Db, FileAnchor, RootKey};

use super::{CACHE_BYTES, Durability, Engine, WRITE_BUFFER_BYTES, bytes_of};

struct Sealstone {
    db: Db,
    folder: PathBuf,
}

/// An anchor's file is made beside `folder`, on the same disk.
pub fn builder(folder: &Path, durability: Durability) -> Builder {
    let builder = Db::builder();
    match durability {
        Durability::Buffered => builder.durability(sealstone::Durability::Buffered),
        Durability::Os => builder.durability(sealstone::Durability::Os),
        Durability::Disk => builder.durability(sealstone::Durability::Disk),
        Durability::Anchored => builder
            .anchor(FileAnchor::new(folder.with_extension("anchor")))
            .durability(sealstone::Durability::Anchored),
    }
}

pub fn open(builder: Builder, folder: &Path) -> Result<Box<dyn Engine>> {
    let builder = builder.cache_size(CACHE_BYTES).write_buffer_size(WRITE_BUFFER_BYTES);
    let db = builder.open(folder, &RootKey::from_bytes([7; 32]))?;
    Ok(Box::new(Sealstone { db, folder: folder.into() }))
}

impl Engine for Sealstone {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.put(key, value)?)
    }

    fn put_synced(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.batch().put(key, value).durability(sealstone::Durability::Disk).commit()?)
    }

    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> Result<()> {
        if let Some(value) = self.db.get(key)? {
            found(&value);
        }
        Ok(())
    }

    fn scan(&self, from: &[u8], count: usize, found: &mut dyn FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.db.range(from..).take(count) {
            let (key, value) = entry?;
            found(&key, &value);
        }
        Ok(())
    }

    fn delete(&self, key: &[u8]) -> Result<()> {
        Ok(self.db.delete(key)?)
    }

    fn delete_before(&self, end: &[u8]) -> Result<()> {
        Ok(self.db.delete_range(..end)?)
    }

    fn increment(&self, key: &[u8]) -> Result<Option<i64>> {
        Ok(Some(self.db.increment(key, 1)?))
    }

    fn compact(&self) -> Result<()> {
        Ok(self.db.compact()?)
    }

    fn table_bytes(&self) -> Result<u64> {
        Ok(bytes_of(&self.folder, "table")? + bytes_of(&self.folder, "values")?)
    }
}

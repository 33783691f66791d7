use std::path::{Path, PathBuf};

use anyhow::Result;
use sealstone::{Builder, Db, Durability, RootKey};

use super::{CACHE_BYTES, Engine, WRITE_BUFFER_BYTES, bytes_of};

struct Sealstone(Db, PathBuf);

pub fn open(builder: Builder, folder: &Path) -> Result<Box<dyn Engine>> {
    let builder = builder.cache_size(CACHE_BYTES).write_buffer_size(WRITE_BUFFER_BYTES);
    Ok(Box::new(Sealstone(builder.open(folder, &RootKey::from_bytes([7; 32]))?, folder.into())))
}

impl Engine for Sealstone {
    fn put(&self, key: &[u8], value: &[u8], synced: bool) -> Result<()> {
        match synced {
            true => Ok(self.0.batch().put(key, value).durability(Durability::Disk).commit()?),
            false => Ok(self.0.put(key, value)?),
        }
    }

    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.0.get(key)?.inspect(|value| found(value));
        Ok(())
    }

    fn scan(&self, from: &[u8], count: usize, found: &mut dyn FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.0.range(from..).take(count) {
            let (key, value) = entry?;
            found(&key, &value);
        }
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        Ok(self.0.compact()?)
    }

    fn table_bytes(&self) -> Result<u64> {
        bytes_of(&self.1, "table")
    }
}

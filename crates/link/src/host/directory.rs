//! One storage, with the files that the enclave's connections have open in it.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use sealstone_platform::{LogFile, ReadFile, Storage};

use crate::sync::locked;

/// As many as a store keeps open by default.
const MAX_OPEN_FILES: usize = 128;

pub struct Directory {
    pub storage: Box<dyn Storage>,
    /// Any connection may append to them.
    logs: Mutex<HashMap<String, Arc<dyn LogFile>>>,
    /// Those that have been read from. Opening one takes longer than reading a block of it.
    read_files: Mutex<HashMap<String, Arc<dyn ReadFile>>>,
}

impl Directory {
    pub fn new(storage: Box<dyn Storage>) -> Self {
        Self { storage, logs: Mutex::default(), read_files: Mutex::default() }
    }

    pub fn file_to_read(&self, name: &str) -> io::Result<Arc<dyn ReadFile>> {
        let mut files = locked(&self.read_files);
        if let Some(file) = files.get(name) {
            return Ok(file.clone());
        }
        if files.len() == MAX_OPEN_FILES {
            let any = files.keys().next().expect("it is full").clone();
            files.remove(&any);
        }
        let file = Arc::<dyn ReadFile>::from(self.storage.open(name)?);
        files.insert(name.into(), file.clone());
        Ok(file)
    }

    /// The next read of `name` opens whatever has that name then.
    pub fn forget(&self, name: &str) {
        locked(&self.read_files).remove(name);
    }

    pub fn create_log(&self, name: &str) -> io::Result<()> {
        let log = self.storage.create_log(name)?;
        locked(&self.logs).insert(name.into(), log.into());
        Ok(())
    }

    pub fn log(&self, name: &str) -> io::Result<Arc<dyn LogFile>> {
        locked(&self.logs).get(name).cloned().ok_or(ErrorKind::InvalidInput.into())
    }

    pub fn close_log(&self, name: &str) {
        locked(&self.logs).remove(name);
    }

    pub fn close_all(&self) {
        locked(&self.logs).clear();
        locked(&self.read_files).clear();
    }
}

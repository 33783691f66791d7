//! The storage traits, on a [`Disk`].

use std::io::{self, Read};

use sealstone::platform::{FileInfo, LogFile, ReadFile, Storage, TableFile};

use super::file::{File, SECTOR_BYTES};
use super::shared::Disk;
use super::state::Call;

struct Writer {
    disk: Disk,
    name: String,
    index: usize,
}

struct Reader {
    disk: Disk,
    name: String,
    /// `None` for a file that exists only for fake reads.
    index: Option<usize>,
}

impl Disk {
    fn create(&self, name: &str) -> io::Result<Box<Writer>> {
        let mut state = self.state();
        let error = state.begin_call(Call::Write)?;
        if state.names.contains_key(name) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let index = state.files.len();
        if error.is_none() || state.rng.bool() {
            state.files.push(File::default());
            state.names.insert(name.into(), index);
        }
        match error {
            Some(error) => Err(error),
            None => Ok(Box::new(Writer { disk: self.clone(), name: name.into(), index })),
        }
    }
}

impl Storage for Disk {
    fn location(&self) -> String {
        "disk".into()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        Ok(self.create(name)?)
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        Ok(self.create(name)?)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        let mut state = self.state();
        let exists_in_fake = state.begin_read()?.map(|image| image.contains_key(name));
        let index = state.names.get(name).copied();
        if !exists_in_fake.unwrap_or(index.is_some()) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Box::new(Reader { disk: self.clone(), name: name.into(), index }))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let describe =
            |name: &String, bytes: &Vec<u8>| FileInfo::new(name.clone(), bytes.len() as u64);
        let mut state = self.state();
        if let Some(image) = state.begin_read()? {
            return Ok(image.iter().map(|(name, bytes)| describe(name, bytes)).collect());
        }
        Ok(state
            .names
            .iter()
            .map(|(name, index)| describe(name, &state.files[*index].bytes))
            .collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        let error = state.begin_call(Call::Delete)?;
        if state.refuses_deletions {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if error.is_none() || state.rng.bool() {
            let index = state.names.remove(name).ok_or(io::ErrorKind::NotFound)?;
            state.unlinked.push((name.into(), index));
        }
        error.map_or(Ok(()), Err)
    }
}

impl LogFile for Writer {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let offsets = crate::nonces::take_recent_offsets();
        let watcher = self.disk.state().watcher.clone();
        if let Some(watcher) = watcher {
            watcher(&self.name);
        }
        let mut state = self.disk.state();
        let mut error = state.begin_call(Call::Write)?;
        let mut stored = match error {
            Some(_) => [0, state.rng.usize(..=bytes.len()), bytes.len()][state.rng.usize(..3)],
            None => bytes.len(),
        };
        if state.capacity_bytes != usize::MAX {
            let free_bytes = state.capacity_bytes.saturating_sub(state.used_bytes());
            if stored > free_bytes {
                stored = free_bytes;
                error.get_or_insert(io::ErrorKind::StorageFull.into());
            }
        }
        let file = &mut state.files[self.index];
        let written = file.bytes.len()..file.bytes.len() + stored;
        let offsets = offsets.into_iter().map(|offset| offset as usize);
        file.unit_offsets.extend(offsets.filter(|offset| *offset > 0 && written.contains(offset)));
        file.bytes.extend_from_slice(&bytes[..stored]);
        error.map_or(Ok(()), Err)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let error = state.begin_call(Call::Sync)?;
        state.finish_sync(self.index, error)
    }
}

impl TableFile for Writer {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        LogFile::append(self, bytes)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sync()
    }
}

impl Reader {
    fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.disk.state();
        if let Some(bytes) = state.begin_read()?.and_then(|image| image.get(&self.name)) {
            return read(bytes);
        }
        read(self.index.map_or(&[], |index| &state.files[index].bytes))
    }
}

impl ReadFile for Reader {
    fn size(&self) -> io::Result<u64> {
        self.with_bytes(|bytes| Ok(bytes.len() as u64))
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let watcher = self.disk.state().read_watcher.clone();
        if let Some(watcher) = watcher {
            watcher(buffer.len());
        }
        let start = offset as usize;
        let sectors = start / SECTOR_BYTES..(start + buffer.len()).div_ceil(SECTOR_BYTES);
        let is_read =
            |(name, sector): &(String, usize)| *name == self.name && sectors.contains(sector);
        if self.disk.state().bad_sectors.iter().any(is_read) {
            return Err(io::Error::other("a bad sector"));
        }
        self.with_bytes(|bytes| bytes.get(offset as usize..).unwrap_or_default().read_exact(buffer))
    }
}

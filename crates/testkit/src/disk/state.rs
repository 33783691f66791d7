//! The files of a disk, and the faults that are injected into the calls to it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::file::File;

/// The contents of every file.
pub type Image = BTreeMap<String, Vec<u8>>;

/// Something that goes wrong at a chosen operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process stops part of the way through a change. Follow it with `Disk::cut_power` to
    /// make it the machine that stopped.
    Halt,
    /// From this write on, none finds room, though each may get part of its bytes in.
    Full,
    /// One write stores only part of its bytes and fails.
    ShortWrite,
    /// One sync fails. As on Linux, the pages are then taken for clean and never reach the disk.
    FailedSync,
    /// One read, open or listing fails.
    FailedRead,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Write,
    Sync,
    Delete,
    Read,
    /// To something other than the disk.
    Service,
}

impl Fault {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::Halt, Self::Full, Self::ShortWrite, Self::FailedSync, Self::FailedRead];

    fn applies_to(self, call: Call) -> bool {
        match self {
            Self::Halt => call != Call::Read,
            Self::Full | Self::ShortWrite => call == Call::Write,
            Self::FailedSync => call == Call::Sync,
            Self::FailedRead => call == Call::Read,
        }
    }
}

pub struct State {
    pub rng: Rng,
    /// Every file there has been, so that open handles outlive their names.
    pub files: Vec<File>,
    pub names: BTreeMap<String, usize>,
    /// Deleted files, which a power cut may bring back.
    pub unlinked: Vec<(String, usize)>,
    pub planned: Option<PlannedFault>,
    /// The fault that has fired, until the disk is repaired.
    pub fired: Option<Fault>,
    pub fake_reads: Option<FakeReads>,
    pub changes: u64,
    pub capacity_bytes: usize,
    /// The sectors whose reads fail, by file.
    pub bad_sectors: Vec<(String, usize)>,
    pub refuses_deletions: bool,
    pub watcher: Option<Arc<Watcher>>,
    pub read_watcher: Option<Arc<dyn Fn(usize) + Send + Sync>>,
}

pub struct PlannedFault {
    pub fault: Fault,
    /// How many more of the calls that it applies to succeed first.
    pub calls_left: u64,
}

/// What some reads see instead of the files.
pub struct FakeReads {
    pub image: Image,
    pub probability: f64,
}

pub type Watcher = dyn Fn(&str) + Send + Sync;

impl State {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            files: Vec::new(),
            names: BTreeMap::new(),
            unlinked: Vec::new(),
            planned: None,
            fired: None,
            fake_reads: None,
            changes: 0,
            capacity_bytes: usize::MAX,
            bad_sectors: Vec::new(),
            refuses_deletions: false,
            watcher: None,
            read_watcher: None,
        }
    }

    pub fn file_or_create(&mut self, name: &str) -> &mut File {
        if !self.names.contains_key(name) {
            self.names.insert(name.into(), self.files.len());
            self.files.push(File::default());
        }
        &mut self.files[self.names[name]]
    }

    pub fn used_bytes(&self) -> usize {
        self.names.values().map(|index| self.files[*index].bytes.len()).sum()
    }

    /// Counts a call, and fails it if the process is gone. Otherwise returns the injected error, if
    /// any. The caller must return that error after having some of the call's effect.
    pub fn begin_call(&mut self, call: Call) -> io::Result<Option<io::Error>> {
        if !matches!(call, Call::Read | Call::Service) {
            self.changes += 1;
        }
        let fails = match self.fired {
            Some(Fault::Halt) => return Err(io::Error::other("the process is gone")),
            Some(fault) => fault == Fault::Full && call == Call::Write,
            None => self.count_down(call),
        };
        if !fails {
            return Ok(None);
        }
        Ok(Some(match self.fired {
            Some(Fault::Full) => io::ErrorKind::StorageFull.into(),
            _ => io::Error::other("an injected fault"),
        }))
    }

    /// Counts `call` towards the planned fault. Returns whether the fault fires at it.
    fn count_down(&mut self, call: Call) -> bool {
        let Some(planned) = &mut self.planned else { return false };
        if !planned.fault.applies_to(call) {
            return false;
        }
        if planned.calls_left > 0 {
            planned.calls_left -= 1;
            return false;
        }
        self.fired = Some(planned.fault);
        true
    }

    /// Counts a read. Returns the image to answer it from, if it is not to see the real files.
    pub fn begin_read(&mut self) -> io::Result<Option<&Image>> {
        if let Some(error) = self.begin_call(Call::Read)? {
            return Err(error);
        }
        let Some(fake) = &self.fake_reads else { return Ok(None) };
        Ok((self.rng.f64() < fake.probability).then_some(&fake.image))
    }

    /// Ends a sync of the file at `index`, for which `begin_call` has returned `error`.
    pub fn finish_sync(&mut self, index: usize, error: Option<io::Error>) -> io::Result<()> {
        if error.is_some() && self.fired == Some(Fault::FailedSync) {
            self.files[index].fail_sync();
        } else if error.is_none() || self.rng.bool() {
            self.files[index].sync();
        }
        error.map_or(Ok(()), Err)
    }
}

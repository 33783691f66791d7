//! A fake environment, storage and anchor. They log each call with what readers could see at that time.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use sealstone_crypto::Suite;
use sealstone_platform::{
    Anchor, AnchorEntry, Error, ErrorKind, FileInfo, LockMode, LogFile, ReadFile, Result, Storage,
    StorageLock, StoreId, TableFile,
};
use sealstone_trust::freshness::{Claim, Lineage, Record};

use crate::commit::environment::{Environment, Work};
use crate::commit::pipeline::{CommitPipeline, Committer, PipelineStart};
use crate::keys::{FormatVersion, Keyring, StoreKey};
use crate::manifest::{Epoch, ManifestState};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::{FileId, FileName, Files, MemoryStorage};
use crate::table::TableContext;
use crate::time::StoreTime;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::version::{LsmTree, ManifestCommit, ManifestCommitHooks, Version};
use crate::wal::WalWriter;

const STORE: StoreId = StoreId([1; 16]);

/// WALs are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Call {
    Write {
        wal: u64,
    },
    Sync {
        wal: u64,
    },
    Swap {
        sequence: u64,
    },
    Flush,
    ManifestEdit,
    /// A commit in the manifest is put into the version.
    InstallVersion,
    BeginEpoch,
}

/// What the fakes share: the log of calls, and the faults that a test has set.
#[derive(Default)]
pub(super) struct World {
    tree: OnceLock<Weak<LsmTree>>,
    /// Each call that succeeded, and the visible sequence when it began.
    calls: Mutex<Vec<(Call, u64)>>,
    /// Set while a WAL is created, whose header is not of interest.
    is_muted: AtomicBool,
    sync_gate: Mutex<()>,
    anchor_entry: Mutex<Option<AnchorEntry>>,
    pub is_disk_full: AtomicBool,
    pub fails_syncs: AtomicBool,
    pub fails_flushes: AtomicBool,
    pub is_anchor_down: AtomicBool,
}

/// A pipeline in a fake environment. A flush only forgets the frozen memtables.
pub(super) struct Rig {
    pub world: Arc<World>,
    pub pipeline: CommitPipeline,
    pub env: FakeEnvironment,
}

pub(super) struct FakeEnvironment {
    pub tree: Arc<LsmTree>,
    world: Arc<World>,
    keyring: Keyring,
    epoch: Mutex<Epoch>,
}

struct FakeStorage(Arc<World>, MemoryStorage);

struct FakeWal {
    world: Arc<World>,
    number: u64,
}

struct FakeAnchor(Arc<World>);

impl Rig {
    pub fn new() -> Self {
        Self::build(Options::default(), |_| None)
    }

    pub fn with_write_buffer(write_buffer_bytes: usize) -> Self {
        Self::build(Options { write_buffer_bytes, ..Options::default() }, |_| None)
    }

    pub fn anchored() -> Self {
        Self::build(Options::default(), |world| Some(world.claim_anchor()))
    }

    fn build(options: Options, claim: impl FnOnce(&Arc<World>) -> Option<Claim>) -> Self {
        let options = Options { cache_bytes: 0, ..options };
        let world = Arc::new(World::default());
        let claim = claim(&world);

        let files = Files::new(Box::new(FakeStorage(world.clone(), MemoryStorage::new())));
        let memtables = MemtableWriter::for_store(&options, [KeyspaceId::DEFAULT]);
        let mut version = Version::default();
        version.set_keyspaces(&ManifestState::default().keyspaces, &memtables);
        let context = TableContext::new(files, &options).unwrap();
        let time = Arc::new(StoreTime::new(&options.clock).unwrap());
        let tree = Arc::new(LsmTree::new(version, Sequence::ZERO, time, context));
        world.tree.get_or_init(|| Arc::downgrade(&tree));

        let epoch = Lineage::default().successor(Sequence::ZERO).unwrap();
        let env = FakeEnvironment {
            tree: tree.clone(),
            world: world.clone(),
            keyring: Keyring::new(STORE, FormatVersion::V1, Suite::default(), FileId::default()),
            epoch: Mutex::new(epoch.clone()),
        };
        let wal = env.create_wal().unwrap();
        let start = PipelineStart { store: STORE, epoch: epoch.number, wal, memtables, claim };
        Self { world, pipeline: CommitPipeline::new(tree, options, start), env }
    }

    pub fn committer(&self) -> Committer<'_> {
        self.pipeline.committer(&self.env)
    }
}

impl World {
    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<(Call, u64)> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    /// No sync ends until the result is dropped.
    pub fn hold_syncs(&self) -> MutexGuard<'_, ()> {
        self.sync_gate.lock().unwrap()
    }

    /// Claims the anchor as a new writer does.
    pub fn claim_anchor(self: &Arc<Self>) -> Claim {
        let anchor: Arc<dyn Anchor> = Arc::new(FakeAnchor(self.clone()));
        self.muted(|| Claim::take(&anchor, 0)).unwrap()
    }

    fn log(&self, call: Call) {
        if !self.is_muted.load(Relaxed) {
            let tree = self.tree.get().and_then(Weak::upgrade).unwrap();
            self.calls.lock().unwrap().push((call, tree.visible().0));
        }
    }

    fn muted<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_muted.store(true, Relaxed);
        let result = work();
        self.is_muted.store(false, Relaxed);
        result
    }

    fn check_disk(&self) -> io::Result<()> {
        if self.is_disk_full.load(Relaxed) {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(())
        }
    }

    fn check_anchor(&self) -> Result<()> {
        if self.is_anchor_down.load(Relaxed) {
            return Err(Error::new(ErrorKind::Unavailable, "the anchor is down"));
        }
        Ok(())
    }
}

impl Environment for FakeEnvironment {
    fn epoch(&self) -> Epoch {
        self.epoch.lock().unwrap().clone()
    }

    fn raise_format(&self, _: FormatVersion) -> Result<()> {
        unreachable!("no test here uses what a later format brings")
    }

    fn create_wal(&self) -> Result<WalWriter> {
        self.world.muted(|| WalWriter::create(&self.tree.tables.files, &self.keyring))
    }

    fn begin_epoch(&self, _: Option<StoreKey>, _: Sequence, _: u64) -> Result<WalWriter> {
        self.world.log(Call::BeginEpoch);
        self.epoch.lock().unwrap().number += 1;
        self.create_wal()
    }

    fn needs_flush_before(&self, _: &ManifestCommit) -> Result<bool> {
        Ok(self.keyring.format() == FormatVersion::V1)
    }

    fn commit_in_manifest(
        &self,
        _: Sequence,
        _: ManifestCommit,
        _: &mut MemtableWriter,
        hooks: ManifestCommitHooks,
    ) -> Result<()> {
        self.world.check_disk().map_err(|cause| Error::io("write the manifest", &cause))?;
        self.world.log(Call::ManifestEdit);
        (hooks.anchor)()?;
        self.world.log(Call::InstallVersion);
        (hooks.publish)();
        Ok(())
    }

    fn schedule_work(&self) {}

    fn request_wal_preparation(&self) {}

    fn wait_until(&self, work: Work, is_done: &dyn Fn() -> bool) -> Result<()> {
        assert_eq!(work, Work::Flush);
        if is_done() {
            return Ok(());
        }
        if self.world.fails_flushes.load(Relaxed) {
            return Err(Error::new(ErrorKind::Unavailable, "the flush has failed"));
        }
        self.world.log(Call::Flush);
        self.tree.install_version(Version::drop_frozen)
    }
}

impl Storage for FakeStorage {
    fn location(&self) -> String {
        "fake".into()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.1.create_table(name)
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        let number = FileName::parse(name).unwrap().id.number;
        Ok(Box::new(FakeWal { world: self.0.clone(), number }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        self.1.open(name)
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        self.1.list()
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.1.delete(name)
    }

    fn lock(&self, mode: LockMode) -> io::Result<StorageLock> {
        self.1.lock(mode)
    }
}

impl LogFile for FakeWal {
    fn append(&self, _: &[u8]) -> io::Result<()> {
        self.world.check_disk()?;
        self.world.log(Call::Write { wal: self.number });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let _gate = self.world.hold_syncs();
        if self.world.fails_syncs.load(Relaxed) {
            return Err(io::Error::other("the sync has failed"));
        }
        self.world.log(Call::Sync { wal: self.number });
        Ok(())
    }
}

impl Anchor for FakeAnchor {
    fn location(&self) -> String {
        "fake".into()
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        self.0.check_anchor()?;
        Ok(self.0.anchor_entry.lock().unwrap().clone())
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        self.0.check_anchor()?;
        let mut entry = self.0.anchor_entry.lock().unwrap();
        if entry.as_ref().map(|entry| entry.version) != expected {
            return Ok(None);
        }
        let heartbeat = Record::parse(value).unwrap().heartbeat;
        self.0.log(Call::Swap { sequence: heartbeat.map_or(0, |heartbeat| heartbeat.sequence()) });
        let version = expected.unwrap_or(0) + 1;
        *entry = Some(AnchorEntry::new(version, value));
        Ok(Some(version))
    }
}

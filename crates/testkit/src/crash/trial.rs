//! One run of a workload with one planned fault, and the recovery after it.

use std::sync::Arc;

use fastrand::Rng;
use sealstone::{
    Anchor, Builder, DataKeySource, Db, Durability, Error, ErrorKind, Heartbeat, Result, RootKey,
};

use super::history::{History, Loss};
use crate::commit::Commit;
use crate::disk::{Disk, Fault};
use crate::fakes::Hooked;
use crate::model::{Model, random_bounds};
use crate::offload::with_worker;
use crate::stores::key;

/// What the store of one trial uses beside its disk.
#[derive(Default)]
pub struct Environment {
    /// It must be empty.
    pub anchor: Option<Arc<dyn Anchor>>,
    /// Without one, the manifest keeps the data keys.
    pub data_keys: Option<Arc<dyn DataKeySource>>,
    /// Whether the store is inside a volume on the disk.
    pub has_volume: bool,
    /// Whether a worker does its compactions, and meets the faults too. A volume cannot have one.
    pub has_worker: bool,
}

pub struct Trial {
    pub disk: Disk,
    builder: Builder,
    /// What a commit has if it asks for no durability.
    default_durability: Durability,
    has_volume: bool,
    key: RootKey,
    /// The key of a rotation that may or may not have happened.
    other_key: Option<RootKey>,
    history: History,
    heartbeat: Option<Heartbeat>,
    /// Whether the full disk has been given space again. That also clears the disk's fault.
    has_freed_space: bool,
    /// Chooses all that differs between the trials of one workload.
    fault_rng: Rng,
}

impl Trial {
    pub fn new(mut builder: Builder, environment: Environment, fault_seed: u64) -> Self {
        let disk = Disk::new(fault_seed);
        let process = disk.clone();
        let is_alive = move |_| process.crash_point().is_ok();

        let mut default_durability = Durability::Os;
        if let Some(anchor) = environment.anchor {
            builder = builder.anchor(Hooked::new(anchor, is_alive.clone()));
            default_durability = Durability::Anchored;
        }
        if let Some(source) = environment.data_keys {
            builder = builder.data_keys(Hooked::new(source, is_alive));
        }
        if environment.has_worker {
            builder = with_worker(builder, disk.clone());
        }

        Self {
            disk,
            builder,
            default_durability,
            has_volume: environment.has_volume,
            key: key(),
            other_key: None,
            history: History::new(Model::default()),
            heartbeat: None,
            has_freed_space: false,
            fault_rng: Rng::with_seed(fault_seed),
        }
    }

    pub fn fault_has_fired(&self) -> bool {
        self.disk.fault_has_fired() || self.has_freed_space
    }

    /// Runs the steps that `rng` chooses. It goes on after errors, because a later commit must then
    /// either be refused or survive.
    pub fn run_workload(&mut self, rng: &mut Rng, steps: usize, fault: Fault) {
        let mut db = match self.open(self.builder.clone()) {
            Ok(db) => db,
            Err(error) => return self.assert_caused_by_fault(&error),
        };

        // `Fault::Full` refuses overwrites too, and a volume stops for good once it cannot write
        // its superblock. So only a store without a volume gets space again.
        let frees_space = fault == Fault::Full && !self.has_volume && self.fault_rng.u8(..4) > 0;
        for step in 0..steps {
            let is_full = !self.has_freed_space && self.disk.fault_has_fired();
            if frees_space
                && is_full
                && self.fault_rng.bool()
                && let Err(error) = self.free_space(&db)
            {
                // The process has halted, and the history may not know which commits have happened.
                return self.assert_caused_by_fault(&error);
            }
            let synced = match rng.u8(..100) {
                _ if step == steps / 3 => self.rotate_keys(&db),
                _ if step == steps * 2 / 3 => db.reencrypt(),
                _ if step == steps / 2 => {
                    self.assert_done_or_faulted(db.upgrade_format());
                    self.assert_done_or_faulted(db.compact_range(random_bounds(rng)));
                    continue;
                }
                0..80 => {
                    self.commit(&db, &Commit::random(rng));
                    continue;
                }
                80..84 => db.sync(),
                84..90 => self.take_heartbeat(&db),
                90..95 => db.flush(),
                95..97 => db.compact(),
                _ => {
                    match self.reopen(&db) {
                        Ok(reopened) => db = reopened,
                        Err(error) => return self.assert_caused_by_fault(&error),
                    }
                    Ok(())
                }
            };
            self.record_sync(synced);
        }

        let fails_only_writes =
            matches!(fault, Fault::Full | Fault::ShortWrite | Fault::FailedSync);
        if fails_only_writes && !self.has_freed_space {
            assert!(self.history.may_serve(&Model::read(&db).unwrap()), "reads went wrong");
        }
        self.record_sync(db.close());
    }

    /// Opens the store until that succeeds, and checks it. Each attempt may follow a power cut, meet
    /// another fault, and have another write buffer size.
    pub fn recover(&mut self) {
        let mut loss = Loss::Process;
        loop {
            self.disk.clear_faults();
            if self.fault_rng.u8(..3) > 0 {
                self.disk.cut_power();
                loss = Loss::Power;
            }
            if self.fault_rng.u8(..4) == 0 {
                self.check_read_only_open(loss);
            }
            if self.fault_rng.bool() {
                let fault = Fault::ALL[self.fault_rng.usize(..5)];
                self.disk.plan(fault, self.fault_rng.u64(..14));
            }

            let buffer_bytes = 1 << self.fault_rng.u8(10..13);
            match self.open(self.builder.clone().write_buffer_size(buffer_bytes)) {
                Ok(db) => return self.check_recovered(db, loss),
                Err(error) => self.assert_caused_by_fault(&error),
            }
        }
    }

    fn open(&self, mut builder: Builder) -> Result<Db> {
        if let Some(heartbeat) = &self.heartbeat {
            builder = builder.expect_heartbeat(heartbeat.clone());
        }
        let open_with = |key: &RootKey| {
            if self.has_volume {
                builder.clone().open_device(self.disk.device(), key)
            } else {
                builder.clone().open_storage(self.disk.clone(), key)
            }
        };
        match (open_with(&self.key), &self.other_key) {
            (Err(error), Some(other)) if error.kind() == ErrorKind::WrongKey => open_with(other),
            (outcome, _) => outcome,
        }
    }

    fn reopen(&self, db: &Db) -> Result<Db> {
        db.close()?;
        self.open(self.builder.clone())
    }

    /// A call may fail only after a fault, and a fault must never look like tampering or rollback.
    #[track_caller]
    fn assert_caused_by_fault(&self, error: &Error) {
        let is_fault = matches!(
            error.kind(),
            ErrorKind::Io | ErrorKind::Indeterminate | ErrorKind::Unavailable
        );
        assert!(is_fault, "{error:?}");
        assert!(self.disk.fault_has_fired(), "{error:?}");
    }

    /// For a call that promises nothing about earlier commits.
    #[track_caller]
    fn assert_done_or_faulted(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.assert_caused_by_fault(&error);
        }
    }

    /// Gives the full disk space again. From then on no call may fail unless the process halts,
    /// which half of the trials plan for while the store resumes.
    fn free_space(&mut self, db: &Db) -> Result<()> {
        self.has_freed_space = true;
        self.disk.clear_faults();
        if self.fault_rng.bool() {
            self.disk.plan(Fault::Halt, self.fault_rng.u64(..24));
        }

        // The heartbeat's sync decides whether each `Indeterminate` commit has happened.
        let heartbeat = db.heartbeat()?;
        let served = Model::read(db)?;
        assert!(self.history.may_serve(&served), "the store has resumed in a wrong state");
        self.history = History::new(served);
        self.heartbeat = Some(heartbeat);
        Ok(())
    }

    fn take_heartbeat(&mut self, db: &Db) -> Result<()> {
        self.heartbeat = Some(db.heartbeat()?);
        Ok(())
    }

    fn rotate_keys(&mut self, db: &Db) -> Result<()> {
        let new = RootKey::from_bytes([8; 32]);
        let outcome = db.rotate_keys(&[&new]);
        match &outcome {
            Ok(()) => self.key = new,
            Err(error) if error.kind() == ErrorKind::Indeterminate => self.other_key = Some(new),
            Err(_) => {}
        }
        outcome
    }

    fn commit(&mut self, db: &Db, commit: &Commit) {
        match commit.run(db) {
            Ok(()) => {
                self.history.push(commit);
                self.history.acknowledge(commit.durability.unwrap_or(self.default_durability));
            }
            Err(error) => {
                if error.kind() == ErrorKind::Indeterminate {
                    self.history.push(commit);
                }
                self.assert_caused_by_fault(&error);
            }
        }
    }

    /// Records the outcome of a call that syncs every earlier commit.
    fn record_sync(&mut self, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.history.mark_durable(Durability::Disk),
            Err(error) => self.assert_caused_by_fault(&error),
        }
    }

    /// A read-only open must see a valid state, and change nothing.
    fn check_read_only_open(&self, loss: Loss) {
        let changes = self.disk.changes();
        match self.open(self.builder.clone().read_only(true)) {
            Ok(db) => {
                self.history.assert_recovered(&Model::read(&db).unwrap(), loss);
                db.verify().unwrap();
            }
            Err(error) => {
                let may_not_exist = !self.history.has_commits() && !self.has_freed_space;
                assert!(error.kind() == ErrorKind::NotAStore, "{error:?}");
                assert!(may_not_exist, "{error:?}");
            }
        }
        assert_eq!(self.disk.changes(), changes);
    }

    /// What an open has recovered must be valid and durable, and the store must take writes.
    fn check_recovered(&mut self, recovered: Db, loss: Loss) {
        // The fault may have hit the background work that an open starts, so start afresh.
        self.disk.halt();
        drop(recovered);
        self.disk.clear_faults();
        let reader = self.open(self.builder.clone().read_only(true)).unwrap();
        let found = Model::read(&reader).unwrap();
        drop(reader);
        self.history.assert_recovered(&found, loss);

        self.disk.cut_power();
        let db = self.open(self.builder.clone()).unwrap();
        let mut model = Model::read(&db).unwrap();
        assert!(model == found, "what recovery found was not durable");

        for _ in 0..3 {
            let commit = Commit::random(&mut self.fault_rng);
            commit.run(&db).unwrap();
            commit.apply(&mut model);
        }
        assert!(Model::read(&db).unwrap() == model, "writes after recovery went wrong");
        db.verify().unwrap();
        db.close().unwrap();
    }
}

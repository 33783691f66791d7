//! The first half of a trial: the steps that the fault interrupts.

use fastrand::Rng;
use sealstone::{Db, Durability, ErrorKind, Result, RootKey};

use super::trial::Trial;
use crate::commit::{Commit, Kind};
use crate::disk::Fault;
use crate::features::Features;
use crate::model::time::Offset;
use crate::model::{ERASABLE_KEYSPACES, Model, random_bounds};

impl Trial {
    /// Runs the steps that `rng` chooses. It goes on after errors, because a later commit must then
    /// either be refused or survive.
    pub fn run_workload(&mut self, rng: &mut Rng, steps: usize, fault: Fault) {
        self.history.feed.may_lag = fault == Fault::Full;
        if let Err(error) = self.run_steps(rng, steps, fault) {
            self.assert_caused_by_fault(&error);
        }
    }

    /// Fails where the history could not follow the store any further.
    fn run_steps(&mut self, rng: &mut Rng, steps: usize, fault: Fault) -> Result<()> {
        let mut db = self.open(self.builder.clone())?;
        self.now = self.time_of(&db)?;
        self.save_cursor(&db)?;

        // `Fault::Full` refuses overwrites too, and a volume stops for good once it cannot write
        // its superblock. So only a store without a volume gets space again.
        let frees_space = fault == Fault::Full && !self.has_volume && self.fault_rng.u8(..4) > 0;
        for step in 0..steps {
            let is_full = !self.has_freed_space && self.disk.fault_has_fired();
            if frees_space && is_full && self.fault_rng.bool() {
                self.free_space(&db)?;
            }
            if self.features.is_some() {
                self.use_features(&db, rng, step, steps)?;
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
                    self.commit(&db, &self.random_commit(rng))?;
                    continue;
                }
                80..84 => db.sync(),
                84..90 => self.take_heartbeat(&db),
                90..95 => db.flush(),
                95..97 => db.compact(),
                _ => {
                    db.close()?;
                    db = self.open(self.builder.clone())?;
                    self.now = self.time_of(&db)?;
                    Ok(())
                }
            };
            self.record_sync(synced);
        }

        let fails_only_writes =
            matches!(fault, Fault::Full | Fault::ShortWrite | Fault::FailedSync);
        if fails_only_writes && !self.has_freed_space {
            self.check_reads_despite_failed_writes(&db);
        }
        self.record_sync(db.close());
        Ok(())
    }

    /// What comes before each step in a store with all features.
    fn use_features(&mut self, db: &Db, rng: &mut Rng, step: usize, steps: usize) -> Result<()> {
        let [doomed, other] = ERASABLE_KEYSPACES;
        if step == steps / 10 {
            self.commit(db, &Commit::random_set(rng, doomed))?;
            self.commit(db, &Commit::random_set(rng, other))?;
        }
        if step == steps * 5 / 6 {
            // The erasure finds writes of its keyspace that are only in the WAL.
            let mut batch = Commit::random_batch(rng).with_all_features(rng);
            batch.writes[0].0 = doomed;
            self.commit(db, &batch)?;
            self.commit(db, &Commit::of_keyspace(Kind::Erase(doomed)))?;
        }
        match rng.u8(..10) {
            0..4 => self.move_clock(db, Offset::random_jump(rng)),
            // After a fault, it is not known which commits a reader sees.
            _ if self.disk.fault_has_fired() => {}
            4 | 5 => self.save_cursor(db)?,
            6 => self.read_everything(db),
            _ => {}
        }
        Ok(())
    }

    fn move_clock(&mut self, db: &Db, jump: Offset) {
        let clock = self.features.as_ref().expect("it has a clock").clock.clone();
        if jump.0 < 0 {
            // Otherwise the store may or may not have seen the clock at its highest.
            match db.time() {
                Ok(time) => {
                    assert_eq!(time, self.now);
                    if self.is_anchored() {
                        self.history.cover_time(time);
                    }
                }
                Err(error) => self.assert_caused_by_fault(&error),
            }
        }
        clock.set(jump.from(clock.get()));
        self.now = self.now.max(clock.get());
    }

    fn save_cursor(&mut self, db: &Db) -> Result<()> {
        if self.features.as_ref().is_some_and(Features::has_feed) {
            self.history.save_cursor(db.change_cursor()?);
        }
        Ok(())
    }

    /// With an anchor, no entry that a read has found expired may come back.
    fn read_everything(&mut self, db: &Db) {
        let found = match Model::read(db) {
            Ok(found) => found,
            Err(error) => return self.assert_caused_by_fault(&error),
        };
        assert!(self.history.may_serve(&found, self.now), "reads went wrong");
        if self.is_anchored()
            && let Some(deadline) = self.history.latest_expiry(self.now)
        {
            self.history.cover_time(deadline);
        }
    }

    fn check_reads_despite_failed_writes(&self, db: &Db) {
        match Model::read(db) {
            // An expiry is not shown until it is anchored, which takes a write.
            Err(error) if self.is_anchored() && self.features.is_some() => {
                self.assert_caused_by_fault(&error)
            }
            found => assert!(self.history.may_serve(&found.unwrap(), self.now), "reads went wrong"),
        }
    }

    fn is_anchored(&self) -> bool {
        self.default_durability == Durability::Anchored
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
        self.take_heartbeat(db)?;
        let served = Model::read(db)?;
        assert!(
            self.history.may_serve(&served, self.now),
            "the store has resumed in a wrong state"
        );
        self.history.restart(served);
        self.save_cursor(db)
    }

    fn take_heartbeat(&mut self, db: &Db) -> Result<()> {
        self.heartbeat = Some(db.heartbeat()?);
        self.history.cover_time(self.now);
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

    /// Fails only if an erasure does, since the handle may then go on using a secret that is gone.
    fn commit(&mut self, db: &Db, commit: &Commit) -> Result<()> {
        let Err(error) = commit.run_at(db, self.now) else {
            self.history.push(commit, self.now);
            self.history.acknowledge(commit.durability.unwrap_or(self.default_durability));
            return Ok(());
        };
        if error.kind() == ErrorKind::Indeterminate {
            self.history.push(commit, self.now);
        }
        if let Kind::Erase(name) = commit.kind {
            self.history.failed_erasure = Some(name);
            return Err(error);
        }
        self.assert_caused_by_fault(&error);
        Ok(())
    }

    /// Records the outcome of a call that syncs every earlier commit.
    fn record_sync(&mut self, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.history.mark_durable(Durability::Disk),
            Err(error) => self.assert_caused_by_fault(&error),
        }
    }
}

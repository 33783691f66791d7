//! The second half of a trial: opens that meet more faults, and the checks of what they find.

use sealstone::{Db, Durability, ErrorKind};

use super::history::Loss;
use super::trial::Trial;
use crate::commit::{Commit, Kind};
use crate::disk::Fault;
use crate::model::Model;
use crate::model::time::Offset;

impl Trial {
    /// Opens the store until that succeeds, and checks it. Each attempt may follow a power cut, meet
    /// another fault, and have another write buffer size.
    pub fn recover(&mut self) {
        if let Some(features) = &self.features {
            // Mostly the clock is now behind every reading, so the time must come from the files.
            let seconds = [-1_000_000, -1_000_000, -3, 3][self.fault_rng.usize(..4)];
            features.clock.set(Offset(seconds * 1000).from(features.clock.get()));
        }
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

    /// A read-only open must see a valid state, and change nothing.
    fn check_read_only_open(&self, loss: Loss) {
        let changes = self.disk.changes();
        match self.open(self.builder.clone().read_only(true)) {
            Ok(db) => {
                self.history.assert_recovered(&db, self.time_of(&db).unwrap(), loss);
                db.verify().unwrap();
            }
            Err(error) => {
                assert!(error.kind() == ErrorKind::NotAStore, "{error:?}");
                assert!(!self.history.has_commits && !self.has_freed_space, "{error:?}");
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
        let now = self.time_of(&reader).unwrap();
        let (found, survived) = self.history.assert_recovered(&reader, now, loss);
        drop(reader);

        self.disk.cut_power();
        let db = self.open(self.builder.clone()).unwrap();
        assert!(Model::read(&db).unwrap() == found, "what recovery found was not durable");
        assert_eq!(self.time_of(&db).unwrap(), now);

        // An erasure that has failed is to be called again.
        let erasure = self.history.failed_erasure.take().map(Kind::Erase).map(Commit::of_keyspace);
        let mut rng = self.fault_rng.clone();
        let commits: Vec<_> = (0..3).map(|_| self.random_commit(&mut rng)).collect();
        self.history.truncate(survived);
        for commit in erasure.iter().chain(&commits) {
            commit.run_at(&db, now).unwrap();
            self.history.push(commit, now);
            self.history.acknowledge(Durability::Os);
        }
        self.history.assert_recovered(&db, now, Loss::Process);
        db.verify().unwrap();
        db.close().unwrap();
    }
}

//! Long work of many compactions, which runs on the thread that asked for it.

use std::time::{Duration, Instant};

use sealstone_platform::Result;

use super::jobs::{Job, Scheduler};
use super::state::{State, StateGuard};
use crate::commit::Work;
use crate::compaction::{self, BusyLevels, Compaction, ManualCompaction, Step};
use crate::keys::{FileKey, FormatVersion};
use crate::sync::{wait, wait_at_most};
use crate::types::keyspace::KeyspaceId;
use crate::version::Version;

impl Scheduler {
    /// Moves everything that is in tables now to the last level.
    pub fn compact_all(&self) -> Result<()> {
        let ids: Vec<_> =
            self.versions.tree.version()?.keyspaces().map(|keyspace| keyspace.meta.id).collect();
        for id in ids {
            self.compact_keyspace(id, ManualCompaction::new())?;
        }
        Ok(())
    }

    /// Rewrites each table and value file whose key `is_due`. That must be false for every new key.
    pub fn rekey_files(&self, is_due: &dyn Fn(&FileKey) -> bool) -> Result<()> {
        let options = &self.versions.options;
        let rate = options.reencryption_bytes_per_second;
        self.run_steps(Some(rate), |version, busy| {
            compaction::rekey(version, options, busy, is_due)
        })
    }

    pub fn compact_keyspace(&self, id: KeyspaceId, mut manual: ManualCompaction) -> Result<()> {
        if self.versions.keyring.format() >= FormatVersion::V2 {
            manual.separate_stored_values();
        }
        manual.purge_time = self.versions.tree.purge_time();
        self.run_steps(None, |version, busy| {
            // It may have been dropped meanwhile.
            let Ok(keyspace) = version.keyspace(id) else { return Step::Done };
            match manual.next(keyspace, &self.versions.options, busy) {
                Some(compaction) => Step::Run(compaction),
                None if manual.is_done() => Step::Done,
                None => Step::Wait,
            }
        })
    }

    /// Runs the steps that `next_step` gives. It pauses between them, with no level reserved, so as to
    /// read no more than `bytes_per_second`.
    fn run_steps(
        &self,
        bytes_per_second: Option<usize>,
        mut next_step: impl FnMut(&Version, &BusyLevels) -> Step,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let outages = state.compaction_outages.count;
        self.resume(&mut state, Work::Compaction);
        let mut plan = |state: &mut State| -> Result<Step> {
            self.check_progress(state, Work::Compaction, outages)?;
            Ok(next_step(&*self.versions.tree.version()?, &state.busy_levels))
        };

        let outcome = loop {
            match plan(&mut state) {
                Ok(Step::Run(compaction)) => {
                    let next_start = bytes_per_second.map(|rate| earliest_end(&compaction, rate));
                    state = self.run(state, Job::Compact(compaction));
                    state = self.compact_level0_if_due(state);
                    if let Some(next_start) = next_start {
                        state = self.pause_until(state, next_start, outages);
                    }
                }
                Ok(Step::Wait) => {
                    state.waiting_manual_compactions += 1;
                    state = wait(&self.changed, state);
                    state.waiting_manual_compactions -= 1;
                }
                Ok(Step::Done) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        self.dispatch(state);
        outcome
    }

    /// Manual work takes the place of automatic compactions, so it must do what writers would wait for.
    fn compact_level0_if_due<'a>(&'a self, mut state: StateGuard<'a>) -> StateGuard<'a> {
        match self.pick_level0(&mut state) {
            Some(compaction) => self.run(state, Job::Compact(compaction)),
            None => state,
        }
    }

    fn pick_level0(&self, state: &mut State) -> Option<Compaction> {
        if self.check_running(state).is_err() || state.compaction_outages.is_paused {
            return None;
        }
        let version = self.refresh_candidates(state).ok()?;
        let candidates = state.candidates.iter(&version);
        compaction::pick_level0(candidates, &self.versions.options, &state.busy_levels)
    }

    /// Ends early if the next step would fail.
    fn pause_until<'a>(
        &self,
        mut state: StateGuard<'a>,
        end: Instant,
        outages: u64,
    ) -> StateGuard<'a> {
        while let Some(rest) = end.checked_duration_since(Instant::now())
            && self.check_progress(&mut state, Work::Compaction, outages).is_ok()
        {
            state = wait_at_most(&self.changed, state, rest);
        }
        state
    }
}

/// When a compaction that starts now would end if it read `bytes_per_second`.
fn earliest_end(compaction: &Compaction, bytes_per_second: usize) -> Instant {
    let seconds = compaction.input_bytes() as f64 / bytes_per_second as f64;
    Instant::now() + Duration::from_secs_f64(seconds)
}

//! What the scheduler's lock guards: the jobs that are running, and those that may not start.

use super::candidates::Candidates;
use super::key_expiry::KeyExpiry;
use super::outage::Outages;
use super::reclaims::Reclaims;
use crate::commit::Work;
use crate::compaction::BusyLevels;
use crate::sync::{Guard, rank};

pub(super) type StateGuard<'a> = Guard<'a, State, { rank::SCHEDULER }>;

#[derive(Default)]
pub(super) struct State {
    pub thread_count: usize,
    pub wants_wal_preparation: bool,
    pub is_preparing_wal: bool,
    pub is_flushing: bool,
    pub running_compactions: usize,
    pub is_inspecting: bool,
    pub busy_levels: BusyLevels,
    pub candidates: Candidates,
    pub reclaims: Reclaims,
    /// Whether some table may have expired enough to be rewritten.
    pub has_tables_to_purge: bool,
    /// Reclaims and purges take turns with the other compactions, so that neither side keeps the other waiting.
    pub is_reclaims_turn: bool,
    /// How many manual compactions wait for their levels. No automatic one starts meanwhile.
    pub waiting_manual_compactions: usize,
    pub flush_outages: Outages,
    pub compaction_outages: Outages,
    pub key_expiry: KeyExpiry,
    /// Whether the waiters have been woken to see that the store has failed.
    pub has_announced_failure: bool,
    pub is_stopping: bool,
}

impl State {
    pub fn outages(&mut self, work: Work) -> &mut Outages {
        match work {
            Work::Flush => &mut self.flush_outages,
            Work::Compaction => &mut self.compaction_outages,
        }
    }

    pub fn is_any_job_running(&self) -> bool {
        self.is_preparing_wal
            || self.is_flushing
            || self.is_inspecting
            || self.running_compactions > 0
    }
}

//! Runs flushes, compactions and WAL preparation on a fixed set of threads, or with none on
//! whichever thread needs them done.

mod tasks;
mod upkeep;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, MutexGuard};
use std::thread::JoinHandle;

use sealstone_platform::{Error, ErrorKind, Result};

use self::upkeep::{Expiry, Upkeep};
use crate::base::lock::{Lock, wait};
use crate::compaction::{self, Busy, Compaction};
use crate::flush::flush;
use crate::version::{Catalog, Frozen};
use crate::write::{Committer, Scheduler};

/// Threads that compaction leaves free, if it can: one to flush and one to prepare WALs.
const RESERVED_THREADS: usize = 2;

pub(super) struct Background {
    pub catalog: Arc<Catalog>,
    pub committer: Committer,
    state: Lock<State>,
    /// Signalled whenever a job ends or new work may have come up.
    changed: Condvar,
    threads: Lock<Vec<JoinHandle<()>>>,
    upkeep: Upkeep,
}

#[derive(Default)]
struct State {
    thread_count: usize,
    wants_preparation: bool,
    is_preparing: bool,
    is_flushing: bool,
    compactions: usize,
    busy: Busy,
    /// While a task waits for its levels, no new compaction takes them.
    waiting_tasks: usize,
    /// How many jobs have found a service unavailable, and the last one's error.
    outages: u64,
    last_outage: Option<Error>,
    /// After an outage no job starts, until someone needs one or the upkeep tries again.
    is_paused: bool,
    expiry: Expiry,
    has_told_of_failure: bool,
    is_stopping: bool,
}

enum Job {
    PrepareSwitch,
    Flush(Arc<Frozen>),
    Compact(Compaction),
    /// A rewrite of a table whose key is too old.
    Rekey(Compaction),
}

type Locked<'a> = MutexGuard<'a, State>;

impl Background {
    /// Goes on with fewer threads if the system refuses some.
    pub fn start(catalog: Arc<Catalog>, committer: Committer) -> Result<Arc<Self>> {
        let wanted = catalog.options.background_threads;
        let (state, changed, threads, upkeep) = Default::default();
        let this = Arc::new(Self { catalog, committer, state, changed, threads, upkeep });
        this.start_upkeep()?;
        let spawn = |number| {
            let this = this.clone();
            let builder = std::thread::Builder::new().name(format!("sealstone-{number}"));
            builder.spawn(move || this.serve()).ok()
        };
        *this.threads.lock() = (0..wanted).map_while(spawn).collect();
        this.state.lock().thread_count = this.thread_count();
        this.wake();
        Ok(this)
    }

    pub fn thread_count(&self) -> usize {
        self.threads.lock().len()
    }

    /// Abandons long compactions, and returns once no job is running or will ever run.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopping = true;
        self.changed.notify_all();
        while state.is_preparing || state.is_flushing || state.compactions > 0 {
            state = wait(&self.changed, state);
        }
        drop(state);
        // A job's panic has been caught and has failed the store, so there is nothing to learn here.
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.is_stopping {
            state = match self.next_job(&state) {
                Some(job) => self.run(state, job),
                None => {
                    // A commit may have failed the store while someone waited for a job to start.
                    if self.catalog.check().is_err() && !state.has_told_of_failure {
                        state.has_told_of_failure = true;
                        self.changed.notify_all();
                    }
                    wait(&self.changed, state)
                }
            };
        }
    }

    /// Gets new work started.
    fn announce<'a>(&'a self, mut state: Locked<'a>) {
        while let Some(job) = self.job_for_caller(&state) {
            state = self.run(state, job);
        }
        drop(state);
        self.changed.notify_all();
    }

    fn job_for_caller(&self, state: &State) -> Option<Job> {
        (state.thread_count == 0).then(|| self.next_job(state))?
    }

    fn next_job(&self, state: &State) -> Option<Job> {
        self.check(state).ok().filter(|()| !state.is_paused)?;
        if state.wants_preparation && !state.is_preparing {
            return Some(Job::PrepareSwitch);
        }
        let view = self.catalog.tree.view().ok()?;
        if let Some(frozen) = view.frozen.as_ref().filter(|_| !state.is_flushing) {
            return Some(Job::Flush(frozen.clone()));
        }
        let most_compactions = state.thread_count.saturating_sub(RESERVED_THREADS).max(1);
        if state.compactions >= most_compactions || state.waiting_tasks > 0 {
            return None;
        }
        let pick = |level0_only| {
            compaction::pick(&view, &self.catalog.options, &state.busy, level0_only)
                .map(Job::Compact)
        };
        match state.expiry.next(&view, &state.busy) {
            Some(rewrite) => pick(true).or(Some(Job::Rekey(rewrite))),
            None => pick(false),
        }
    }

    /// Runs `job` with the lock released. Any failure but an outage fails the store.
    fn run<'a>(&'a self, mut state: Locked<'a>, job: Job) -> Locked<'a> {
        let catalog = &*self.catalog;
        match job {
            Job::PrepareSwitch => {
                (state.wants_preparation, state.is_preparing) = (false, true);
                state = self.unlocked(state, || self.committer.prepare_switch());
                state.is_preparing = false;
            }
            Job::Flush(frozen) => {
                state.is_flushing = true;
                state = self.unlocked(state, move || flush(catalog, &frozen));
                state.is_flushing = false;
            }
            Job::Compact(job) => {
                let claim = job.claim;
                state.compactions += 1;
                state.busy.insert(claim);
                state =
                    self.unlocked(state, || job.run(catalog, &|| self.check(&self.state.lock())));
                state.compactions -= 1;
                state.busy.remove(claim);
            }
            Job::Rekey(job) => {
                state.expiry.charge(job.input_bytes());
                return self.run(state, Job::Compact(job));
            }
        }
        self.changed.notify_all();
        state
    }

    fn unlocked<'a>(&'a self, state: Locked<'a>, work: impl FnOnce() -> Result<()>) -> Locked<'a> {
        drop(state);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let _guard = self.catalog.fail_on_panic();
            work()
        }));
        let outage = match outcome {
            Ok(Err(error)) if error.kind() == ErrorKind::Unavailable => Some(error),
            Ok(Err(error)) if error.kind() != ErrorKind::Closed => {
                self.catalog.fail(&error);
                None
            }
            _ => None,
        };
        if outage.is_none() {
            self.after_job();
        }
        let mut state = self.state.lock();
        if let Some(error) = outage {
            tracing::warn!(store = self.catalog.files().location(), %error, "background work waits");
            (state.outages, state.last_outage, state.is_paused) =
                (state.outages + 1, Some(error), true);
        }
        state
    }

    /// Lets jobs start again after an outage.
    fn resume(&self, state: &mut State) {
        if std::mem::take(&mut state.is_paused) {
            self.changed.notify_all();
        }
    }

    /// Like `check`, and fails too if there have been more than `outages`.
    fn check_since(&self, state: &State, outages: u64) -> Result<()> {
        self.check(state)?;
        state.last_outage.clone().filter(|_| state.outages > outages).map_or(Ok(()), Err)
    }

    fn check(&self, state: &State) -> Result<()> {
        if state.is_stopping { Err(self.catalog.tree.closed()) } else { self.catalog.check() }
    }
}

impl Scheduler for Background {
    fn wake(&self) {
        self.announce(self.state.lock());
    }

    fn request_switch_preparation(&self) {
        let mut state = self.state.lock();
        state.wants_preparation = true;
        self.announce(state);
    }

    fn wait_until(&self, is_done: &dyn Fn() -> bool) -> Result<()> {
        let mut state = self.state.lock();
        let outages = state.outages;
        while !is_done() {
            self.check_since(&state, outages)?;
            self.resume(&mut state);
            state = match self.job_for_caller(&state) {
                Some(job) => self.run(state, job),
                None => wait(&self.changed, state),
            };
        }
        Ok(())
    }
}

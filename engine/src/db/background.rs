//! Runs flushes, compactions and WAL preparation on a fixed set of threads, or with none on
//! whichever thread needs them done.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, MutexGuard};
use std::thread::JoinHandle;

use sealstone_platform::{ErrorKind, Result};

use crate::base::keyspace::KeyspaceId;
use crate::base::lock::{Lock, wait};
use crate::compaction::{self, Busy, Compaction, Sweep};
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
}

#[derive(Default)]
struct State {
    thread_count: usize,
    wants_preparation: bool,
    is_preparing: bool,
    is_flushing: bool,
    compactions: usize,
    busy: Busy,
    /// While a sweep waits for its levels, no new compaction takes them.
    waiting_sweeps: usize,
    has_told_of_failure: bool,
    is_stopping: bool,
}

enum Job {
    PrepareSwitch,
    Flush(Arc<Frozen>),
    Compact(Compaction),
}

type Locked<'a> = MutexGuard<'a, State>;

impl Background {
    /// Goes on with fewer threads if the system refuses some.
    pub fn start(catalog: Arc<Catalog>, committer: Committer) -> Arc<Self> {
        let wanted = catalog.options.background_threads;
        let (state, changed, threads) = Default::default();
        let this = Arc::new(Self { catalog, committer, state, changed, threads });
        let spawn = |number| {
            let this = this.clone();
            let builder = std::thread::Builder::new().name(format!("sealstone-{number}"));
            builder.spawn(move || this.serve()).ok()
        };
        *this.threads.lock() = (0..wanted).map_while(spawn).collect();
        this.state.lock().thread_count = this.thread_count();
        this.wake();
        this
    }

    pub fn thread_count(&self) -> usize {
        self.threads.lock().len()
    }

    /// Moves everything that is in tables now to the last level, on the calling thread.
    pub fn sweep(&self) -> Result<()> {
        let ids: Vec<_> = self.catalog.tree.view()?.spaces().map(|space| space.meta.id).collect();
        ids.into_iter().try_for_each(|id| self.sweep_keyspace(id))
    }

    fn sweep_keyspace(&self, id: KeyspaceId) -> Result<()> {
        let (mut sweep, mut state) = (Sweep::new(), self.state.lock());
        let outcome = loop {
            if let Err(error) = self.check(&state) {
                break Err(error);
            }
            // It may have been dropped meanwhile.
            let Ok(space) = self.catalog.tree.space(id) else { break Ok(()) };
            let step = sweep.next(&space, &self.catalog.options, &state.busy);
            drop(space);
            match step {
                Some(step) => state = self.relieve_level0(self.run(state, Job::Compact(step))),
                None if sweep.is_done() => break Ok(()),
                None => {
                    state.waiting_sweeps += 1;
                    state = wait(&self.changed, state);
                    state.waiting_sweeps -= 1;
                }
            }
        };
        self.announce(state);
        outcome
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

    /// A sweep takes the place of other compactions, so it must do what writers would wait for.
    fn relieve_level0<'a>(&'a self, state: Locked<'a>) -> Locked<'a> {
        let view = self.catalog.tree.view().ok().filter(|_| self.check(&state).is_ok());
        let options = &self.catalog.options;
        let job = view.and_then(|view| compaction::pick(&view, options, &state.busy, true));
        match job {
            Some(job) => self.run(state, Job::Compact(job)),
            None => state,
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
        self.check(state).ok()?;
        if state.wants_preparation && !state.is_preparing {
            return Some(Job::PrepareSwitch);
        }
        let view = self.catalog.tree.view().ok()?;
        if let Some(frozen) = view.frozen.as_ref().filter(|_| !state.is_flushing) {
            return Some(Job::Flush(frozen.clone()));
        }
        let most_compactions = state.thread_count.saturating_sub(RESERVED_THREADS).max(1);
        let may_compact = state.compactions < most_compactions && state.waiting_sweeps == 0;
        let pick = || compaction::pick(&view, &self.catalog.options, &state.busy, false);
        may_compact.then(pick)?.map(Job::Compact)
    }

    /// Runs `job` with the lock released. Any failure fails the store.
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
        if let Ok(Err(error)) = outcome
            && error.kind() != ErrorKind::Closed
        {
            self.catalog.fail(&error);
        }
        self.state.lock()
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
        while !is_done() {
            self.check(&state)?;
            state = match self.job_for_caller(&state) {
                Some(job) => self.run(state, job),
                None => wait(&self.changed, state),
            };
        }
        Ok(())
    }
}

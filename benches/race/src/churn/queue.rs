//! A queue whose consumer keeps no cursor, so that each scan starts before every deleted job.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::results::{Results, write_table};
use super::{Options, Trial};
use crate::data::{Key, Values};
use crate::engines::{Contender, Engine, Setup};
use crate::report::Summary;
use crate::rounds::Turn;

const JOB_BYTES: usize = 100;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Queue {
    deletes: Deletes,
    backlog: u64,
    jobs: u64,
    /// The cost of a job may grow with the jobs before it, so that a long run would take hours.
    limit: Duration,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Deletes {
    Point,
    /// From the start of the keyspace, up to and including the job.
    Range,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// Fewer than were asked for, if the run was cut off.
    finished_jobs: u64,
    micros_per_job: f64,
}

impl Queue {
    pub fn cases(options: &Options) -> Vec<Self> {
        let mut cases = Vec::new();
        for deletes in [Deletes::Point, Deletes::Range] {
            for &backlog in &options.queue_backlogs {
                for &jobs in &options.queue_jobs {
                    cases.push(Self { deletes, backlog, jobs, limit: options.queue_limit });
                }
            }
        }
        cases
    }

    fn describe(&self, rounds: &[Outcome]) -> String {
        let cost = Summary::of(rounds, |outcome| outcome.micros_per_job);
        let cut_off: Vec<_> =
            rounds.iter().filter(|outcome| outcome.finished_jobs < self.jobs).collect();
        if cut_off.is_empty() {
            return cost.to_string();
        }
        let jobs = Summary::of(&cut_off, |outcome| outcome.finished_jobs as f64).median;
        let mut cell = format!("{cost}, cut off after {jobs:.0} jobs");
        if cut_off.len() < rounds.len() {
            cell += &format!(" in {} of {} rounds", cut_off.len(), rounds.len());
        }
        cell
    }
}

impl Trial for Queue {
    type Outcome = Outcome;

    fn admits(&self, contender: Contender) -> bool {
        self.deletes == Deletes::Point || contender.has_range_deletes()
    }

    fn run(&self, turn: &Turn) -> Result<Outcome> {
        let engine = turn.contender.open(&turn.folder, Setup::default())?;
        let values = Values::new(JOB_BYTES);
        let mut value = Vec::new();
        let mut push = |job| {
            values.write(job, 0, &mut value);
            engine.put(&job_key(job), &value)
        };
        (0..self.backlog).try_for_each(&mut push)?;

        let start = Instant::now();
        let mut head = 0;
        let mut elapsed = Duration::ZERO;
        while head < self.jobs && elapsed < self.limit {
            push(head + self.backlog)?;
            check_front(&*engine, &values, 1, head..head + 1)?;
            match self.deletes {
                Deletes::Point => engine.delete(&job_key(head))?,
                Deletes::Range => engine.delete_before(&job_key(head + 1))?,
            }
            head += 1;
            elapsed = start.elapsed();
        }

        check_front(&*engine, &values, usize::MAX, head..head + self.backlog)?;
        let micros_per_job = elapsed.as_secs_f64() * 1e6 / head as f64;
        Ok(Outcome { finished_jobs: head, micros_per_job })
    }
}

fn job_key(job: u64) -> Key {
    u128::from(job).to_be_bytes()
}

/// Checks that a scan of up to `count` entries from the start finds just the `expected` jobs.
fn check_front(
    engine: &dyn Engine,
    values: &Values,
    count: usize,
    expected: Range<u64>,
) -> Result<()> {
    let mut next = expected.start;
    let mut is_right = true;
    engine.scan(&[], count, &mut |key, value| {
        is_right &= key == job_key(next) && values.is_version(next, 0, value);
        next += 1;
    })?;
    ensure!(is_right && next == expected.end, "the queue does not begin with jobs {expected:?}");
    Ok(())
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let deletes = match self.deletes {
            Deletes::Point => "point",
            Deletes::Range => "range",
        };
        write!(f, "{deletes} deletes, backlog of {}, {} jobs", self.backlog, self.jobs)
    }
}

pub fn report(cases: &[Results<Queue>], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Some(first) = cases.first() else { return Ok(()) };
    let row = |case: &Results<Queue>| {
        case.row(&case.trial.to_string(), |rounds| case.trial.describe(rounds))
    };
    writeln!(f, "\n## Queue")?;
    write_table(f, "µs a job", &cases.iter().map(row).collect::<Vec<_>>())?;
    writeln!(
        f,
        "\nA run is cut off after {:?}, and its cost is then that of the jobs it finished. \
         fjall has no range deletes.",
        first.trial.limit
    )
}

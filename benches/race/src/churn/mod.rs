//! Workloads that keep deleting or replacing what they write. Each run has a new store, and leaves
//! all compaction to the engine.

mod counter;
mod delete_heavy;
mod large_values;
mod options;
mod queue;
mod results;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::counter::Counter;
pub use self::delete_heavy::DeleteHeavy;
pub use self::large_values::LargeValues;
pub use self::options::Options;
pub use self::queue::Queue;
use self::results::Results;
use crate::data::Shape;
use crate::engines::Contender;
use crate::rounds::{Rounds, Run, Turn};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Churn {
    /// Churn: puts a job at the tail, finds the first by a scan, and deletes it
    Queue,
    /// Churn: 64 threads increment one key, or put it, at each durability
    Counter,
    /// Churn: 40% deletes, 20% puts, 30% reads and 10% short scans, on each data set
    DeleteHeavy,
    /// Churn: overwrites values of 16 KiB in random order
    LargeValues,
}

/// One case of a churn workload. It displays as its name.
pub trait Trial: Copy + fmt::Display {
    type Outcome: Serialize + DeserializeOwned;

    /// Whether the engine has what this case needs.
    fn admits(&self, _contender: Contender) -> bool {
        true
    }

    /// Measures one engine in this process, and checks its answers.
    fn run(&self, turn: &Turn) -> Result<Self::Outcome>;
}

/// One workload's part of the report.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    Queue(Vec<Results<Queue>>),
    Counter(Vec<Results<Counter>>),
    DeleteHeavy(Vec<Results<DeleteHeavy>>),
    LargeValues(Results<LargeValues>),
}

impl Churn {
    pub fn race(self, options: &Options, shapes: &[Shape], rounds: &Rounds) -> Result<Section> {
        Ok(match self {
            Self::Queue => Section::Queue(race_each(Queue::cases(options), rounds, Run::Queue)?),
            Self::Counter => {
                Section::Counter(race_each(Counter::cases(options), rounds, Run::Counter)?)
            }
            Self::DeleteHeavy => {
                let cases = DeleteHeavy::cases(options, shapes);
                Section::DeleteHeavy(race_each(cases, rounds, Run::DeleteHeavy)?)
            }
            Self::LargeValues => {
                Section::LargeValues(race(LargeValues::new(options), rounds, Run::LargeValues)?)
            }
        })
    }
}

fn race_each<T: Trial>(
    trials: Vec<T>,
    rounds: &Rounds,
    plan: fn(T, Turn) -> Run,
) -> Result<Vec<Results<T>>> {
    trials.into_iter().map(|trial| race(trial, rounds, plan)).collect()
}

fn race<T: Trial>(trial: T, rounds: &Rounds, plan: fn(T, Turn) -> Run) -> Result<Results<T>> {
    let mut rounds = rounds.clone();
    rounds.contenders.retain(|contender| trial.admits(*contender));
    let outcomes = rounds.run(&trial.to_string(), |turn| plan(trial, turn))?;
    Ok(Results::new(trial, outcomes))
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(cases) => queue::report(cases, f),
            Self::Counter(cases) => counter::report(cases, f),
            Self::DeleteHeavy(cases) => {
                cases.iter().try_for_each(|case| delete_heavy::report(case, f))
            }
            Self::LargeValues(results) => large_values::report(results, f),
        }
    }
}

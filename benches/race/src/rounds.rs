//! Gives the engines their turns, each in a process and a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::churn::{Counter, DeleteHeavy, LargeValues, Queue, Trial};
use crate::engine_run::EngineRun;
use crate::engines::Contender;

#[derive(Clone)]
pub struct Rounds<'a> {
    pub count: u16,
    pub contenders: Vec<Contender>,
    pub folder: &'a Path,
}

/// One engine's part of one round.
#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub contender: Contender,
    /// The same for every engine of a round.
    pub seed: u64,
    /// Empty at first, and deleted before the next turn.
    pub folder: PathBuf,
}

/// What a child process is told to do.
#[derive(Serialize, Deserialize)]
pub enum Run {
    Fill(EngineRun),
    Queue(Queue, Turn),
    Counter(Counter, Turn),
    DeleteHeavy(DeleteHeavy, Turn),
    LargeValues(LargeValues, Turn),
}

impl Rounds<'_> {
    /// Each round starts with another engine, so that none always follows the same one.
    pub fn run<Outcome: DeserializeOwned>(
        &self,
        title: &str,
        plan: impl Fn(Turn) -> Run,
    ) -> Result<Vec<(Contender, Outcome)>> {
        let mut outcomes = Vec::new();
        for round in 1..=self.count {
            let order = self.contenders.iter().cycle().skip(usize::from(round - 1));
            for &contender in order.take(self.contenders.len()) {
                eprintln!("{title}, round {round}: {contender}");
                let folder = tempfile::tempdir_in(self.folder)?;
                let turn = Turn { contender, seed: round.into(), folder: folder.path().into() };
                let outcome = plan(turn).perform_in_child();
                outcomes.push((contender, outcome.with_context(|| format!("{contender} failed"))?));
                folder.close()?;
                // What one engine left unwritten must not be written in the next one's time.
                Command::new("sync").status().context("cannot run sync")?;
            }
        }
        Ok(outcomes)
    }
}

impl Run {
    /// Returns the outcome as JSON.
    pub fn perform(&self) -> Result<String> {
        Ok(match self {
            Self::Fill(engine_run) => serde_json::to_string(&engine_run.run()?)?,
            Self::Queue(trial, turn) => serde_json::to_string(&trial.run(turn)?)?,
            Self::Counter(trial, turn) => serde_json::to_string(&trial.run(turn)?)?,
            Self::DeleteHeavy(trial, turn) => serde_json::to_string(&trial.run(turn)?)?,
            Self::LargeValues(trial, turn) => serde_json::to_string(&trial.run(turn)?)?,
        })
    }

    fn perform_in_child<Outcome: DeserializeOwned>(&self) -> Result<Outcome> {
        let output = Command::new(std::env::current_exe()?)
            .arg("--engine-run")
            .arg(serde_json::to_string(self)?)
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "its process ended with {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

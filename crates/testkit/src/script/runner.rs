//! Runs a script, and opens the store again where a step asks for that.

use sealstone::{Builder, Db, ErrorKind, Heartbeat, MemoryStorage, Storage};

use super::expected::Expected;
use super::session::Session;
use super::step::Step;
use crate::assertions::refusal;
use crate::commit::{Commit, Kind};
use crate::features::Features;
use crate::model::Model;
use crate::stores::key;

/// What a script has come to.
pub struct Outcome {
    /// What the store holds in the end.
    pub model: Model,
    /// How many commits the feed has given its consumers.
    pub consumed_commits: usize,
    /// How often a consumer has had to start over from a snapshot.
    pub lags: usize,
}

/// Runs `steps` on a new store in `storage`, and returns what it holds in the end.
pub fn run(
    builder: &Builder,
    storage: impl Storage + Clone,
    steps: impl IntoIterator<Item = Step>,
) -> Model {
    run_with(builder, |builder| builder.open_storage(storage.clone(), &key()).unwrap(), steps)
}

/// Like [`run`], on the store that `open` opens.
pub fn run_with(
    builder: &Builder,
    open: impl Fn(Builder) -> Db,
    steps: impl IntoIterator<Item = Step>,
) -> Model {
    run_script(builder, None, open, steps).model
}

/// Like [`run_with`], for steps that use all `features`.
pub fn run_with_features(
    builder: &Builder,
    features: &Features,
    open: impl Fn(Builder) -> Db,
    steps: impl IntoIterator<Item = Step>,
) -> Outcome {
    run_script(&features.configure(builder.clone()), Some(features), open, steps)
}

fn run_script(
    builder: &Builder,
    features: Option<&Features>,
    open: impl Fn(Builder) -> Db,
    steps: impl IntoIterator<Item = Step>,
) -> Outcome {
    let expecting = |heartbeat: &Heartbeat| builder.clone().expect_heartbeat(heartbeat.clone());

    let backups = MemoryStorage::new();
    let open_backup = |builder: Builder| builder.open_storage(backups.clone(), &key()).unwrap();
    let mut backed_up = Model::default();

    let db = open(builder.clone());
    let expected = Expected::new(&db, features);
    let mut session = Session::new(db, expected);
    for step in steps.into_iter().chain([Step::Reopen { read_only_first: true }]) {
        match step {
            Step::Backup { read_only } => {
                let heartbeat = session.db.backup_storage(backups.clone()).unwrap();
                let copy = open_backup(expecting(&heartbeat).read_only(read_only));
                backed_up = Session::new(copy, session.expected.of_backup()).end().model;
            }
            Step::Commit(Commit { kind: Kind::Erase(name), .. })
                if backed_up.0.contains_key(name) =>
            {
                session.step(step);
                let copy = open_backup(builder.clone().read_only(true));
                assert_eq!(refusal(copy.find_keyspace(name)), ErrorKind::Erased);
            }
            Step::Reopen { read_only_first } => {
                let heartbeat = session.db.heartbeat().unwrap();
                let mut expected = session.end();
                if read_only_first {
                    let reader = open(expecting(&heartbeat).read_only(true));
                    let mut reading = Session::new(reader, expected);
                    reading.consume_everything();
                    expected = reading.end();
                }
                session = Session::new(open(expecting(&heartbeat).read_only(false)), expected);
            }
            Step::ResetTime(jump) => {
                session.step(Step::MoveClock(jump));
                let heartbeat = session.db.heartbeat().unwrap();
                let mut expected = session.end();
                let db = open(expecting(&heartbeat).reset_time());
                expected.adopt_reset(&db);
                session = Session::new(db, expected);
            }
            step => session.step(step),
        }
    }
    session.db.verify().unwrap();
    let Expected { model, consumers, .. } = session.end();
    Outcome {
        model,
        consumed_commits: consumers.iter().map(|consumer| consumer.commits).sum(),
        lags: consumers.iter().map(|consumer| consumer.lags).sum(),
    }
}

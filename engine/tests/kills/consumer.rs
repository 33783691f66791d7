//! A consumer of the change feed and its writer, killed at random.
//!
//! The consumer's effect is to append each commit to a list in a store of its own. That is not
//! idempotent, so a commit that is seen twice shows, as does one that is missed.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use sealstone::{
    Builder, ChangeCursor, Changes, DEFAULT_KEYSPACE, Db, DirectoryStorage, Durability,
    KeyDirectory,
};
use sealstone_testkit::commit::{Commit, Kind, Write};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::feed::{changes_of, changes_yielded};
use sealstone_testkit::model::{KEYSPACES, Model};
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::{child, key, tiny};

use crate::children::run_alone;

const ROLE: &str = "SEALSTONE_ROLE";
const COUNT: &str = "~count";
const CURSOR: &str = "cursor";
const SEEN: &str = "seen/";

/// A child that is killed when this is dropped.
struct Process {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(test: &str, role: &str, folder: &Path) -> Self {
        let mut command = child::command(&format!("kills::consumer::{test}"), folder);
        let mut child = command.env(ROLE, role).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut process = Self { child, lines };
        process.wait_for("opening", 1);
        process
    }

    fn wait_for(&mut self, line: &str, count: usize) {
        let matching = self.lines.by_ref().filter(|found| found.as_ref().unwrap() == line);
        assert_eq!(matching.take(count).count(), count, "it ended by itself");
    }

    /// Lets it print `line` up to `most` times. One kill in four comes during its recovery.
    fn kill_at_random(mut self, line: &str, most: usize, rng: &mut Rng) {
        self.wait_for(line, if rng.u8(..4) == 0 { 0 } else { rng.usize(1..most) });
        thread::sleep(Duration::from_micros(rng.u64(..3000)));
        self.child.kill().unwrap();
        assert!(self.child.wait().unwrap().code().is_none(), "it ended by itself");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// So small that the logs are switched and flushed all the time.
fn source_builder(folder: &Path) -> Builder {
    tiny()
        .write_buffer_size(8 << 10)
        .table_size(16 << 10)
        .block_size(1 << 10)
        .clock(ManualClock::default())
        .keyspace_secrets(KeyDirectory::open(folder.join("secrets"), &key()).unwrap())
        .retain_changes(1 << 30)
}

fn open_source(folder: &Path) -> Db {
    source_builder(folder).background_threads(2).open(folder.join("source"), &key()).unwrap()
}

/// A kill loses its last effects, together with their cursors.
fn open_sink(folder: &Path) -> Db {
    let builder = Db::builder().durability(Durability::Buffered).wal_buffer_size(4 << 10);
    builder.open(folder.join("sink"), &key()).unwrap()
}

/// Commit `number`, which records its own number last.
fn commit(number: u64) -> Commit {
    let mut rng = Rng::with_seed(number);
    let mut commit = Commit::random_batch(&mut rng).with_all_features(&mut rng);
    commit.kind = [Kind::Batch, Kind::Transaction][number as usize % 2];
    commit.writes.push((DEFAULT_KEYSPACE, Write::Put(COUNT.into(), number.to_be_bytes().into())));
    commit
}

fn count(db: &Db) -> u64 {
    db.get(COUNT).unwrap().map_or(0, |value| u64::from_be_bytes((*value).try_into().unwrap()))
}

fn saved_cursor(sink: &Db) -> ChangeCursor {
    str::from_utf8(&sink.get(CURSOR).unwrap().unwrap()).unwrap().parse().unwrap()
}

/// Creates both stores, and returns the source's keyspaces.
fn create(folder: &Path) -> Model {
    KeyDirectory::create(folder.join("secrets"), &key()).unwrap();
    let source = open_source(folder);
    for name in &KEYSPACES[1..] {
        Commit::random_set(&mut Rng::with_seed(name.len() as u64), name).run(&source).unwrap();
    }
    open_sink(folder).put(CURSOR, source.change_cursor().unwrap().to_string()).unwrap();
    Model::read(&source).unwrap()
}

/// Printing fails, and so ends it, if the parent is gone.
fn write_for_ever(source: &Db) {
    for number in count(source) + 1.. {
        commit(number).run_at(source, ManualClock::start()).unwrap();
        println!("committed");
        if number % 397 == 0 {
            source.reencrypt().unwrap();
        }
    }
}

fn take_effect(sink: &Db, commit: &sealstone::Commit) {
    let number = (count(sink) + 1).to_be_bytes();
    let mut batch = sink.batch();
    batch.put([SEEN.as_bytes(), &number].concat(), format!("{:?}", changes_yielded(commit)));
    batch.put(COUNT, number).put(CURSOR, commit.cursor().to_string());
    batch.commit().unwrap();
}

fn consume_for_ever(sink: &Db, mut feed: Changes) {
    loop {
        match feed.next_timeout(Duration::from_millis(100)).unwrap() {
            Some(commit) => {
                take_effect(sink, &commit);
                println!("consumed");
            }
            None => println!("waiting"),
        }
    }
}

fn play_role(folder: &Path) {
    // A panic of any thread must end the process, so that the parent sees it.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    println!("opening");
    match &*env::var(ROLE).unwrap() {
        "writer" => write_for_ever(&open_source(folder)),
        "consumer" => {
            let storage = DirectoryStorage::open(folder.join("source")).unwrap();
            let replica = source_builder(folder).open_replica(storage, key()).unwrap();
            let sink = open_sink(folder);
            consume_for_ever(&sink, replica.changes(&saved_cursor(&sink)).unwrap());
        }
        _ => {
            let source = open_source(folder);
            let sink = open_sink(folder);
            let feed = source.changes(&saved_cursor(&sink)).unwrap();
            thread::spawn(move || consume_for_ever(&sink, feed));
            write_for_ever(&source);
        }
    }
}

/// Lets the consumer finish, and compares its list with the commits that have survived.
fn assert_each_commit_seen_once(folder: &Path, keyspaces: &Model) {
    let source = open_source(folder);
    let sink = open_sink(folder);
    assert!(count(&sink) > 100, "the killed consumers saw only {} commits", count(&sink));
    let mut feed = source.changes(&saved_cursor(&sink)).unwrap();
    while let Some(commit) = feed.next_ready().unwrap() {
        take_effect(&sink, &commit);
    }

    let mut seen = sink.prefix(SEEN);
    for number in 1..=count(&source) {
        let expected = changes_of(&commit(number).effects(keyspaces, ManualClock::start()));
        let (_, found) = seen.next().expect("a commit was missed").unwrap();
        assert_eq!(str::from_utf8(&found).unwrap(), format!("{expected:?}"), "commit {number}");
    }
    assert!(seen.next().is_none(), "a commit was seen that the store does not have");
}

#[test]
fn one_that_is_killed_with_its_writer_sees_every_commit_exactly_once() {
    const TEST: &str = "one_that_is_killed_with_its_writer_sees_every_commit_exactly_once";
    if let Some(folder) = child::folder() {
        return play_role(&folder);
    }
    let _alone = run_alone();
    for_each_seed(1, |seed| {
        let mut rng = Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let keyspaces = create(folder.path());
        for _ in 0..30 {
            Process::start(TEST, "both", folder.path()).kill_at_random("consumed", 80, &mut rng);
        }
        assert_each_commit_seen_once(folder.path(), &keyspaces);
    });
}

#[test]
fn one_on_a_replica_sees_every_commit_exactly_once_whichever_process_is_killed() {
    const TEST: &str =
        "one_on_a_replica_sees_every_commit_exactly_once_whichever_process_is_killed";
    if let Some(folder) = child::folder() {
        return play_role(&folder);
    }
    let _alone = run_alone();
    for_each_seed(1, |seed| {
        let mut rng = Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let keyspaces = create(folder.path());
        let start = |role| Process::start(TEST, role, folder.path());
        let mut writer = start("writer");
        let mut consumer = start("consumer");
        for _ in 0..30 {
            // More than a consumer waits for. A writer that is not listened to stops when its pipe is full.
            writer.wait_for("committed", 60);
            if rng.u8(..3) == 0 {
                writer.kill_at_random("committed", 40, &mut rng);
                writer = start("writer");
            } else {
                consumer.kill_at_random("consumed", 40, &mut rng);
                consumer = start("consumer");
            }
        }
        drop([writer, consumer]);
        assert_each_commit_seen_once(folder.path(), &keyspaces);
    });
}

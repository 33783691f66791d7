//! A writer or a compaction that is killed, and started again.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;
use sealstone::{Builder, DEFAULT_KEYSPACE, Db, Durability, Heartbeat, KeyspaceOptions};
use sealstone_testkit::allocations::measure;
use sealstone_testkit::commit::{Commit, Kind, Write};
use sealstone_testkit::model::{KEYSPACES, Model, random_options};
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::{child, count_entries, folder, key, tiny};

use crate::children::run_alone;

const COUNT: &str = "~count";

/// So small that a flush is nearly always queued when the kill comes.
fn busy() -> Builder {
    tiny().write_buffer_size(4 << 10).table_size(4 << 10).background_threads(3)
}

/// Commit `number`, which records its own number last.
fn commit(number: u64) -> Commit {
    let mut commit = Commit::random_batch(&mut Rng::with_seed(number));
    commit.kind = [Kind::Batch, Kind::Transaction][number as usize % 2];
    commit.writes.push((DEFAULT_KEYSPACE, Write::Put(COUNT.into(), number.to_le_bytes().into())));
    commit
}

fn count(db: &Db) -> u64 {
    db.get(COUNT).unwrap().map_or(0, |value| u64::from_le_bytes((*value).try_into().unwrap()))
}

/// Prints what must survive. Printing fails, and so ends it, if the parent is gone.
fn write_for_ever(path: &Path) {
    println!("opening");
    let db = busy().open(path, &key()).unwrap();
    for number in count(&db) + 1.. {
        let commit = commit(number);
        commit.run(&db).unwrap();
        if commit.durability != Some(Durability::Buffered) {
            println!("committed {number}");
        }
        match number % 97 {
            0 => db.compact().unwrap(),
            1 | 50 => println!("{}", db.heartbeat().unwrap()),
            _ => {}
        }
    }
}

#[test]
fn a_killed_writer_loses_nothing_and_resumes_unaided() {
    if let Some(path) = child::folder() {
        return write_for_ever(&path);
    }
    let _alone = run_alone();
    let folder = tempfile::tempdir().unwrap();
    let mut model = Model::default();
    let mut applied = 0;
    let mut promised = 0;
    for name in KEYSPACES {
        let options = random_options(&mut Rng::with_seed(name.len() as u64), name);
        busy().open(&folder, &key()).unwrap().keyspace_with(name, options).unwrap();
        Commit::of_keyspace(Kind::Set(name, options)).apply(&mut model);
    }
    model.0.get_mut(DEFAULT_KEYSPACE).unwrap().options = KeyspaceOptions::new();
    let mut reader = busy().read_only(true);
    for_each_seed(40, |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut command = child::command(
            "kills::writer::a_killed_writer_loses_nothing_and_resumes_unaided",
            folder.path(),
        );
        let mut writer = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(|line| line.unwrap());
        // One kill in four comes during recovery.
        let kill_at = if seed % 4 == 3 { 0 } else { rng.usize(1..150) };
        let mut was_killed = false;
        for (index, line) in lines.skip_while(|line| line != "opening").enumerate() {
            if index == kill_at {
                std::thread::sleep(Duration::from_micros(rng.u64(..3000)));
                writer.kill().unwrap();
                was_killed = true;
            }
            if let Some(number) = line.strip_prefix("committed ") {
                promised = number.parse().unwrap();
            } else if let Ok(heartbeat) = line.parse::<Heartbeat>() {
                reader = reader.clone().expect_heartbeat(heartbeat);
            }
        }
        assert!(writer.wait().unwrap().code().is_none(), "it ended by itself");
        assert!(was_killed, "it ended by itself");

        let db = reader.clone().open(&folder, &key()).unwrap();
        let survived = count(&db);
        assert!(survived >= promised.max(applied), "{survived} of {promised} commits survived");
        for number in applied + 1..=survived {
            commit(number).apply(&mut model);
        }
        applied = survived;
        assert!(Model::read(&db).unwrap() == model, "the store holds no prefix of its commits");
        db.verify().unwrap();
    });
}

#[test]
fn a_compaction_of_twenty_budgets_is_killed_and_then_finishes_within_one() {
    const PART_BYTES: usize = 2 << 20;
    const BUDGET_BYTES: usize = 3 * PART_BYTES;
    const ENTRIES: usize = 20 * BUDGET_BYTES / 1000;
    let small =
        Db::builder().write_buffer_size(PART_BYTES).cache_size(PART_BYTES).background_threads(0);
    if let Some(path) = child::folder() {
        return small.open(path, &key()).unwrap().compact().unwrap();
    }
    let _alone = run_alone();
    let folder = tempfile::tempdir().unwrap();
    let db = Db::builder().durability(Durability::Buffered).open(&folder, &key()).unwrap();
    let mut rng = Rng::with_seed(1);
    for _ in 0..ENTRIES {
        db.put(rng.u128(..).to_le_bytes(), [1; 1000]).unwrap();
    }
    drop(db);

    let tables = || folder::names(folder.path(), ".table").len();
    let inputs = tables();
    let name =
        "kills::writer::a_compaction_of_twenty_budgets_is_killed_and_then_finishes_within_one";
    let mut compactor = child::command(name, folder.path()).stdout(Stdio::null()).spawn().unwrap();
    while tables() < inputs + 10 && compactor.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    compactor.kill().unwrap();
    assert!(compactor.wait().unwrap().code().is_none(), "it ended by itself");

    let usage = measure(|| {
        let db = small.open(&folder, &key()).unwrap();
        assert!(db.open_report().deleted_files >= 10);
        db.compact().unwrap();
        assert_eq!(count_entries(db.iter()), ENTRIES);
    });
    assert!(usage.peak_bytes <= BUDGET_BYTES, "{usage:?}");
    assert!(tables() > 50, "{usage:?}");
}

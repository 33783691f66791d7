//! Stores with random contents, to be copied.

use fastrand::Rng;
use sealstone::Db;
use sealstone_testkit::commit::Commit;
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::model::Model;
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{key, tiny};

pub fn open(disk: &Disk) -> Db {
    tiny().open_storage(disk.clone(), &key()).unwrap()
}

pub fn write(db: &Db, rng: &mut Rng, commits: usize) -> Model {
    for _ in 0..commits {
        Commit::random(rng).run(db).unwrap();
    }
    Model::read(db).unwrap()
}

pub fn tables(image: &Image) -> Vec<String> {
    image.keys().filter(|name| kind(name) == "table").cloned().collect()
}

/// The tables and the value files.
pub fn data_files(image: &Image) -> Vec<String> {
    image.keys().filter(|name| matches!(kind(name), "table" | "values")).cloned().collect()
}

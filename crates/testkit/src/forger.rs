//! An attacker who has kept every state of a store's files, and has learnt some of their keys: through
//! a key that was removed since, or as the worker of a finished compaction.

use std::sync::{Arc, Mutex};

use sealstone::KeyProvider;
pub use sealstone::forgery::FORGED;
use sealstone::forgery::StolenKeys;
use sealstone::platform::DataKeyId;

use crate::disk::{Disk, Image};
use crate::tamper::kind;

/// The size of a WAL that holds no record.
const EMPTY_WAL_BYTES: usize = 64;

/// The files as they were before each write to a disk.
pub struct Recording(Arc<Mutex<Vec<Image>>>);

/// Forges files with the keys that it has.
pub struct Forger(StolenKeys);

/// Which commits the entries of a forged table claim to be from.
#[derive(Clone, Copy, PartialEq)]
pub enum Sequences {
    /// Those of the genuine entries.
    Genuine,
    /// Later ones.
    Postdated,
}

impl Recording {
    /// Records from now on.
    pub fn start(disk: &Disk) -> Self {
        let images = Arc::new(Mutex::new(Vec::new()));
        let recorded = images.clone();
        let watched = disk.clone();
        disk.watch(move |_| recorded.lock().unwrap().push(watched.image()));
        Self(images)
    }

    /// Returns every recorded state, followed by the present one.
    pub fn stop(self, disk: &Disk) -> Vec<Image> {
        disk.watch(|_| ());
        let mut images = std::mem::take(&mut *self.0.lock().unwrap());
        images.push(disk.image());
        images
    }
}

impl Forger {
    /// A forger with the data keys of every manifest in `images` that `key` opens.
    pub fn with_key(images: &[Image], key: &dyn KeyProvider) -> Self {
        let mut stolen = StolenKeys::default();
        for image in images {
            stolen.steal(Disk::holding(image), key).unwrap();
        }
        Self(stolen)
    }

    /// Forgets every data key but these.
    pub fn limited_to(mut self, ids: &[DataKeyId]) -> Self {
        self.0.retain(ids);
        self
    }

    /// The files of `image` that it can read and forge.
    pub fn known_files(&self, image: &Image) -> Vec<String> {
        image.keys().filter(|name| self.0.opens(name)).cloned().collect()
    }

    /// For each WAL that it knows, `image` with forged commits there, from after the sequence `after`
    /// up to `last`. Later WALs are emptied, since their genuine commits would not fit.
    pub fn extend_wals(&self, image: &Image, after: u64, last: u64) -> Vec<Image> {
        let extend = |name: String| {
            let record = self.0.forge_record(Disk::holding(image), &name, after, last).unwrap();
            let mut forged = image.clone();
            for (other, bytes) in &mut forged {
                if *other == name {
                    bytes.extend(&record);
                } else if *other > name && kind(other) == "wal" {
                    bytes.truncate(EMPTY_WAL_BYTES);
                }
            }
            forged
        };
        self.complete_files(image, "wal").map(extend).collect()
    }

    /// `image` with other values in each table and value file that it knows.
    pub fn alter_tables(&self, image: &Image, sequences: Sequences) -> Image {
        let postdates = sequences == Sequences::Postdated;
        let mut forged = image.clone();
        for name in self.complete_files(image, "table") {
            let table = self.0.forge_table(Disk::holding(image), &name, postdates).unwrap();
            forged.insert(name, table);
        }
        for name in self.complete_files(image, "values") {
            let file = self.0.forge_value_file(Disk::holding(image), &name).unwrap();
            forged.insert(name, file);
        }
        forged
    }

    /// The known files of one kind. It skips empty ones, which were recorded before their first write.
    fn complete_files(&self, image: &Image, wanted: &str) -> impl Iterator<Item = String> {
        let known = self.known_files(image).into_iter();
        known.filter(move |name| kind(name) == wanted && !image[name].is_empty())
    }
}

//! `KeyDirectory`: a key is missing only once it has been retired, and every other fault is an error.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use sealstone::platform::DataKeyId;
use sealstone::{DataKeySource, ErrorKind, KeyDirectory, Result, SecretSource, StoreId};
use sealstone_testkit::{assert_refused, folder, refusal};

use super::sources;
use super::support::root;

const STORE: StoreId = StoreId([1; 16]);

/// A key directory with one key.
struct Site {
    parent: tempfile::TempDir,
    path: PathBuf,
    source: KeyDirectory,
    id: DataKeyId,
    secret: [u8; 32],
}

impl Site {
    fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("secrets");
        let source = KeyDirectory::create(&path, &root(1)).unwrap();
        let (id, secret) = source.issue(STORE, 1).unwrap().remove(0);
        Self { parent, path, source, id, secret: *secret.expose() }
    }

    fn file(&self, store: StoreId, id: DataKeyId) -> PathBuf {
        self.path.join(format!("{store}-{id}.dek"))
    }

    fn entry(&self) -> PathBuf {
        self.file(STORE, self.id)
    }

    fn fetch_from(&self, source: &dyn SecretSource) -> Result<Option<[u8; 32]>> {
        Ok(source.fetch(STORE, &[self.id])?.remove(0).map(|key| *key.expose()))
    }

    fn fetch(&self) -> Result<Option<[u8; 32]>> {
        self.fetch_from(&self.source)
    }
}

#[test]
fn it_serves_a_store_as_its_data_key_source() {
    let site = Site::new();
    sources::dropped_keys_are_gone_and_backups_keep_theirs(&std::sync::Arc::new(site.source));
}

#[test]
fn a_key_is_sealed_and_reading_it_back_changes_no_file() {
    let site = Site::new();
    let before = folder::image(&site.path);
    assert!(!fs::read(site.entry()).unwrap().windows(32).any(|bytes| bytes == site.secret));

    let opened = KeyDirectory::open(&site.path, &root(1)).unwrap();
    let created = KeyDirectory::create(&site.path, &root(1)).unwrap();
    for source in [opened, created] {
        assert_eq!(site.fetch_from(&source).unwrap(), Some(site.secret));
    }
    assert_eq!(refusal(KeyDirectory::open(&site.path, &root(2))), ErrorKind::WrongKey);
    assert_eq!(refusal(KeyDirectory::create(&site.path, &root(2))), ErrorKind::WrongKey);
    assert!(folder::image(&site.path) == before);
}

#[test]
fn open_creates_nothing() {
    let parent = tempfile::tempdir().unwrap();
    for path in [parent.path().join("missing"), parent.path().into()] {
        assert_refused(KeyDirectory::open(path, &root(1)), ErrorKind::Io, "check the path");
    }
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
}

#[test]
fn handles_that_create_it_at_once_share_one_key() {
    let parent = tempfile::tempdir().unwrap();
    let path = parent.path().join("secrets");
    let issue = || KeyDirectory::create(&path, &root(1)).unwrap().issue(STORE, 1).unwrap()[0].0;
    let ids = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(issue)).map(|thread| thread.join().unwrap())
    });
    let keys = KeyDirectory::open(&path, &root(1)).unwrap().fetch(STORE, &ids).unwrap();
    assert!(keys.iter().all(Option::is_some));
}

#[test]
fn retiring_overwrites_the_file_and_finishes_after_an_interruption() {
    let site = Site::new();
    let other = site.source.issue(STORE, 1).unwrap()[0].0;
    let length = fs::read(site.entry()).unwrap().len();
    let link = site.parent.path().join("link");
    fs::hard_link(site.entry(), &link).unwrap();

    site.source.retire(STORE, &[site.id]).unwrap();
    assert!(!site.entry().exists());
    assert_eq!(site.fetch().unwrap(), None);
    assert_eq!(fs::read(&link).unwrap(), b"retired\n".repeat(length)[..length]);

    // A crash between the overwrite and the unlink leaves this.
    fs::rename(&link, site.entry()).unwrap();
    assert_eq!(site.fetch().unwrap(), None);
    for _ in 0..2 {
        site.source.retire(STORE, &[site.id]).unwrap();
        assert!(!site.entry().exists());
    }
    assert!(site.source.fetch(STORE, &[other]).unwrap()[0].is_some());
}

#[test]
fn a_damaged_entry_is_tampered_with_and_can_still_be_retired() {
    let site = Site::new();
    let genuine = fs::read(site.entry()).unwrap();
    let mut forgeries = vec![vec![0; genuine.len()], [b"retired\n", &genuine[8..]].concat()];
    for at in 0..genuine.len() {
        let mut flipped = genuine.clone();
        flipped[at] ^= 1;
        forgeries.extend([flipped, genuine[..at].to_vec()]);
    }

    for forgery in forgeries {
        fs::write(site.entry(), forgery).unwrap();
        assert_eq!(refusal(site.fetch()), ErrorKind::Tampered);
    }
    site.source.retire(STORE, &[site.id]).unwrap();
    assert_eq!(site.fetch().unwrap(), None);
}

#[test]
fn an_entry_is_bound_to_its_store_and_id() {
    let site = Site::new();
    for (store, id) in [(StoreId([2; 16]), site.id), (STORE, DataKeyId([2; 16]))] {
        fs::copy(site.entry(), site.file(store, id)).unwrap();
        assert_eq!(refusal(site.source.fetch(store, &[id])), ErrorKind::Tampered);
    }
}

#[test]
fn an_entry_that_is_no_file_is_an_error_and_a_link_is_never_written_through() {
    let site = Site::new();
    let target = site.parent.path().join("target");
    fs::remove_file(site.entry()).unwrap();
    symlink(&target, site.entry()).unwrap();
    assert_eq!(refusal(site.fetch()), ErrorKind::Tampered);

    fs::write(&target, "precious").unwrap();
    assert_eq!(refusal(site.source.retire(STORE, &[site.id])), ErrorKind::Io);
    assert_eq!(fs::read(&target).unwrap(), b"precious");

    // A link to itself is unreadable even for root.
    fs::remove_file(site.entry()).unwrap();
    symlink(site.entry(), site.entry()).unwrap();
    assert_eq!(refusal(site.fetch()), ErrorKind::Io);

    fs::remove_file(site.entry()).unwrap();
    fs::create_dir(site.entry()).unwrap();
    assert_eq!(refusal(site.fetch()), ErrorKind::Tampered);
}

#[test]
fn a_directory_that_has_vanished_is_an_error_for_every_call() {
    let changes: [fn(&Site); 3] = [
        |site| fs::remove_dir_all(&site.path).unwrap(),
        |site| {
            fs::remove_file(site.entry()).unwrap();
            fs::remove_file(site.path.join("directory.key")).unwrap();
        },
        |site| {
            fs::rename(&site.path, site.parent.path().join("moved")).unwrap();
            KeyDirectory::create(&site.path, &root(1)).unwrap();
        },
    ];
    for change in changes {
        let site = Site::new();
        change(&site);
        assert_eq!(refusal(site.fetch()), ErrorKind::Io);
        assert_eq!(refusal(site.source.issue(STORE, 1)), ErrorKind::Io);
        assert_eq!(refusal(site.source.retire(STORE, &[site.id])), ErrorKind::Io);
        assert_eq!(refusal(site.source.rotate_keys(&[&root(2)])), ErrorKind::Io);
    }
}

#[test]
fn a_damaged_or_lost_key_file_is_never_replaced() {
    let site = Site::new();
    let key_file = site.path.join("directory.key");
    let assert_tampered = || {
        let before = folder::image(&site.path);
        assert_eq!(refusal(KeyDirectory::open(&site.path, &root(1))), ErrorKind::Tampered);
        assert_eq!(refusal(KeyDirectory::create(&site.path, &root(1))), ErrorKind::Tampered);
        assert!(folder::image(&site.path) == before);
    };
    fs::write(&key_file, "").unwrap();
    assert_tampered();
    fs::remove_file(&key_file).unwrap();
    assert_tampered();
}

#[test]
fn a_rotation_changes_which_keys_open_it_and_keeps_the_entries() {
    let site = Site::new();
    let fetch_with = |byte| site.fetch_from(&KeyDirectory::open(&site.path, &root(byte))?);
    assert_eq!(refusal(site.source.rotate_keys(&[])), ErrorKind::InvalidInput);

    site.source.rotate_keys(&[&root(1), &root(2)]).unwrap();
    assert_eq!([1, 2].map(|byte| fetch_with(byte).unwrap()), [Some(site.secret); 2]);

    KeyDirectory::open(&site.path, &root(2)).unwrap().rotate_keys(&[&root(2)]).unwrap();
    assert_eq!(refusal(fetch_with(1)), ErrorKind::WrongKey);
    assert_eq!(fetch_with(2).unwrap(), Some(site.secret));
    assert_eq!(site.fetch().unwrap(), Some(site.secret));
}

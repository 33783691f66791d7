//! A store in a real MinIO, and the keys of its worker in a real Vault.

use std::time::Duration;

use fastrand::Rng;
use sealstone::platform::{DataKeyId, KeyCourier};
use sealstone::{Builder, Db, DirectoryStorage, ErrorKind, KeyProvider};
use sealstone_crypto::SecretKey;
use sealstone_testkit::model::Model;
use sealstone_testkit::script::{Step, run_with};
use sealstone_testkit::services::{EtcdServer, MinioServer, VaultServer};
use sealstone_testkit::{assert_refused, key, refusal, tiny};

/// Opens a store that keeps everything in the bucket, and has no local cache.
fn open(server: &MinioServer, builder: Builder) -> sealstone::Result<Db> {
    builder.open_storage(server.at("bucket/db").open()?, &key())
}

#[test]
#[ignore = "needs MinIO: cargo xtask services"]
fn it_agrees_with_the_model_wherever_the_wal_is() {
    let server = MinioServer::start();
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(1);
    let with_local_disk = |builder: Builder| {
        let wal = DirectoryStorage::create(folder.path().join("wal")).unwrap();
        let storage = server.at("bucket/ü and/more").cache(folder.path().join("cache"), 1 << 20);
        builder.open_storage(storage.local_wal(wal).open().unwrap(), &key()).unwrap()
    };
    let builder = tiny().write_buffer_size(4 << 10).table_size(4 << 10).block_size(512);
    let mut steps = std::iter::repeat_with(|| Step::random(&mut rng));
    run_with(&builder, |builder| open(&server, builder).unwrap(), steps.by_ref().take(150));
    run_with(&builder.background_threads(2), with_local_disk, steps.take(250));
}

#[test]
#[ignore = "needs MinIO: cargo xtask services"]
fn a_table_of_many_parts_and_a_log_of_many_pages_are_taken_over() {
    let server = MinioServer::start();
    let mut rng = Rng::with_seed(1);
    let storage = server.at("bucket/db").open().unwrap();
    let first = Db::builder().open_storage(storage.clone(), &key()).unwrap();
    let mut value = vec![0; 1 << 20];
    for name in 0..20 {
        rng.fill(&mut value);
        first.put([name], &value).unwrap();
    }
    let before = storage.requests().puts;
    first.flush().unwrap();
    assert!(storage.requests().puts - before >= 5);
    for number in 0..1010 {
        first.put(format!("small {number}"), "1").unwrap();
    }
    let model = Model::read(&first).unwrap();

    let storage = server.at("bucket/db").open().unwrap();
    let second = Db::builder().open_storage(storage.clone(), &key()).unwrap();
    let before = storage.requests().gets;
    assert!(Model::read(&second).unwrap() == model);
    assert!(storage.requests().gets - before < 70);
}

#[test]
#[ignore = "needs MinIO and etcd: cargo xtask services"]
fn a_second_writer_fences_the_first_with_or_without_an_anchor() {
    let etcd = EtcdServer::start();
    let anchored = |name| tiny().anchor(etcd.client().anchor(name).unwrap());
    for builder in [
        tiny(),
        anchored("anchors/a"),
        anchored("anchors/b").durability(sealstone::Durability::Disk),
    ] {
        let server = MinioServer::start();
        let first = open(&server, builder.clone()).unwrap();
        first.put("a", "1").unwrap();
        let second = open(&server, builder.clone()).unwrap();
        second.put("b", "2").unwrap();
        assert_eq!(refusal(first.put("c", "3")), ErrorKind::Fenced);
        drop(first);
        second.compact().unwrap();
        second.close().unwrap();
        let third = open(&server, builder).unwrap();
        assert_eq!(Vec::from_iter(third.iter().map(|entry| entry.unwrap().0)), ["a", "b"]);
    }
}

/// Otherwise what the first still uploads could have the name of one of the second's files.
#[test]
#[ignore = "needs MinIO: cargo xtask services"]
fn a_writer_takes_a_new_generation_even_if_the_record_of_writers_is_gone() {
    let server = MinioServer::start();
    let generations = [(); 3].map(|()| {
        open(&server, tiny()).unwrap().close().unwrap();
        let image = server.image();
        let mut kept = server.image();
        kept.retain(|name, _| !name.contains(".writers"));
        server.change(&image, &kept);
        kept.keys().last().unwrap().split('-').next().unwrap().to_owned()
    });
    assert_eq!(generations, ["db/000001", "db/000002", "db/000003"]);
}

#[test]
#[ignore = "needs MinIO: cargo xtask services"]
fn clones_share_one_writer_and_a_reader_beside_it_raises_no_alarm() {
    let server = MinioServer::start();
    let storage = server.at("bucket/db").open().unwrap();
    let db = tiny().open_storage(storage.clone(), &key()).unwrap();
    assert_eq!(refusal(tiny().open_storage(storage, &key())), ErrorKind::Locked);
    db.put("a", "1").unwrap();
    db.flush().unwrap();
    let reader = open(&server, tiny().read_only(true)).unwrap();
    db.put("a", "2").unwrap();
    db.compact().unwrap();
    assert_refused(reader.get("a"), ErrorKind::Unavailable, "replica");
}

#[test]
#[ignore = "needs MinIO and etcd: cargo xtask services"]
fn each_object_that_is_altered_swapped_deleted_or_old_is_caught() {
    let server = MinioServer::start();
    let etcd = EtcdServer::start();
    let builder =
        Db::builder().background_threads(0).anchor(etcd.client().anchor("anchors/db").unwrap());
    let db = open(&server, builder.clone()).unwrap();
    let mut images = Vec::new();
    for round in 0..3 {
        db.flush().unwrap();
        for number in 0..3 {
            db.put(format!("secret {round} {number}"), "secret value").unwrap();
        }
        db.put(format!("large {round}"), "secret in a value file".repeat(200)).unwrap();
        images.push(server.image());
    }
    let image = images.pop().unwrap();
    let model = Model::read(&db).unwrap();
    assert!(image.values().all(|bytes| !bytes.windows(6).any(|window| window == b"secret")));
    let read = || {
        let db = open(&server, builder.clone().read_only(true))?;
        db.verify()?;
        Model::read(&db)
    };
    assert!(read().unwrap() == model);

    let attack = |tampered: &sealstone_testkit::disk::Image| {
        server.change(&image, tampered);
        let outcome = read();
        server.change(tampered, &image);
        match outcome {
            Ok(found) => {
                assert!(found == model);
                None
            }
            Err(error) => Some(error.kind()),
        }
    };
    assert_eq!(attack(&images[1]), Some(ErrorKind::Rollback));
    assert_eq!(attack(&Default::default()), Some(ErrorKind::Rollback));
    let mut harmless = Vec::new();
    for name in image.keys().filter(|name| !name.contains(".writers")) {
        let kind = |name: &str| name.split('.').nth(1).map(|rest| rest[..3].to_owned());
        let alike = |(other, bytes): &(&String, &Vec<u8>)| {
            kind(other) == kind(name) && **bytes != image[name]
        };
        let mut altered = image.clone();
        let mut swapped = image.clone();
        let mut deleted = image.clone();
        let mut old = image.clone();
        altered.get_mut(name).unwrap()[image[name].len() / 2] ^= 1;
        let (other, bytes) = image.iter().rfind(alike).unwrap();
        swapped.extend([(name.clone(), bytes.clone()), (other.clone(), image[name].clone())]);
        deleted.remove(name);
        old.insert(
            name.clone(),
            images.iter().chain([&image]).flatten().find(alike).unwrap().1.clone(),
        );
        for tampered in [altered, swapped, deleted, old] {
            match attack(&tampered) {
                None => harmless.push(name),
                Some(kind) => assert!(
                    matches!(kind, ErrorKind::Tampered | ErrorKind::Rollback),
                    "{name}: {kind:?}"
                ),
            }
        }
    }
    // The manifest's last record only confirms the one before it, so losing it is like a torn write.
    let last = image.keys().rfind(|name| name.contains(".manifest"));
    assert!(harmless.iter().all(|name| Some(*name) == last), "{harmless:?}");
}

#[test]
#[ignore = "needs MinIO: cargo xtask services"]
fn each_wrong_setting_has_its_own_error_and_an_outage_is_no_alarm() {
    let mut server = MinioServer::start();
    let open = |storage: sealstone::S3Builder| {
        tiny().open_storage(storage.timeout(Duration::from_secs(2)).open()?, &key())
    };
    assert_refused(open(server.at("missing/db")), ErrorKind::NotAStore, "bucket does not exist");
    assert_refused(
        open(server.at("bucket/db").set("AWS_SECRET_ACCESS_KEY", "wrong")),
        ErrorKind::Io,
        "credentials",
    );
    let db = open(server.at("bucket/db")).unwrap();
    db.put("a", "1").unwrap();
    db.flush().unwrap();

    server.stop();
    assert_refused(open(server.at("bucket/db")), ErrorKind::Unavailable, "cannot be reached");
    assert_eq!(
        [refusal(db.get("a")), refusal(db.verify()), refusal(db.put("b", "2"))],
        [ErrorKind::Unavailable, ErrorKind::Unavailable, ErrorKind::Indeterminate]
    );
    server.resume();
    assert_eq!(db.get("a").unwrap().unwrap(), "1");
    drop(db);
    open(server.at("bucket/db")).unwrap().verify().unwrap();
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_ticket_works_once_and_only_for_a_worker_that_is_not_revoked() {
    let server = VaultServer::start();
    let tokens = [&["store", "offloading"][..], &["worker"], &["offloading"]]
        .map(|policies| server.token_for(policies));
    let [writer, worker, stranger] = tokens
        .each_ref()
        .map(|token| server.client_with(token).courier("transit", "jobs").unwrap());
    let secret = SecretKey::generate().unwrap();
    let dispatch = || writer.dispatch(&[(DataKeyId([1; 16]), secret.clone())]).unwrap();

    let ticket = dispatch();
    assert!(stranger.collect(&ticket).is_err());
    let keys = worker.collect(&ticket).unwrap();
    assert!(keys.len() == 1);
    assert!(keys[0].0 == DataKeyId([1; 16]));
    assert!(keys[0].1.expose() == secret.expose());
    assert!(
        worker.collect(&ticket).is_err_and(|error| error.to_string().contains("wrapping token"))
    );

    let [theirs, ours] = [&tokens[1], &tokens[0]]
        .map(|token| server.client_with(token).key("transit", "store").unwrap());
    assert!(theirs.unwrap(&ours.wrap(&secret, b"store").unwrap(), b"store").is_err());
    let slot =
        |name| server.client().key("transit", name).unwrap().wrap(&secret, b"store").unwrap();
    assert!(writer.exposes(&slot("jobs")));
    assert!(!writer.exposes(&slot("store")));
    server.post("auth/token/revoke", serde_json::json!({ "token": tokens[1] }));
    assert!(worker.collect(&dispatch()).is_err());
}

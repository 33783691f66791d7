//! The model, crash and tamper tests, with all compatible features on at once: an anchor, a data key
//! source, a recovery key, small trusted memory, the SHA-3 suite, compression, value files, expiry, the
//! change feed and erasable keyspaces. Even seeds add a worker. Odd seeds add a volume and proofs, which
//! a worker does not serve.

use std::sync::Arc;

use fastrand::Rng;
use sealstone::volume::Shape;
use sealstone::{
    Builder, Compression, Db, ErrorKind, KeyspaceOptions, Result, RootKey, Sealing, Suite,
};
use sealstone_testkit::crash::{CrashSweep, Environment};
use sealstone_testkit::disk::{DEVICE, Disk, Fault};
use sealstone_testkit::fakes::{ManualClock, MemoryAnchor, MemoryKeys};
use sealstone_testkit::features::Features;
use sealstone_testkit::journal::Journal;
use sealstone_testkit::offload::with_worker;
use sealstone_testkit::script::{Step, run_with_features};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::tamper::{Attack, Attacker};
use sealstone_testkit::{SEPARATE_EARLY, key, tiny};

fn has_volume(seed: u64) -> bool {
    seed % 2 == 1
}

fn builder(seed: u64) -> Builder {
    let options = KeyspaceOptions::new()
        .sealing(Sealing::PerBlock)
        .compression(Compression::Lz4)
        .value_separation(SEPARATE_EARLY);
    tiny()
        .trusted_memory(8 << 20)
        .suite(Suite::Aes256GcmHmacSha3)
        .recovery_key(&RootKey::from_bytes([9; 32]))
        .default_keyspace(options.proofs(has_volume(seed)))
}

fn open(builder: Builder, disk: &Disk, seed: u64) -> Result<Db> {
    if has_volume(seed) {
        builder.volume(Shape::Splayed { probability: 0.2 }).open_device(disk.device(), &key())
    } else {
        with_worker(builder, disk.clone()).open_storage(disk.clone(), &key())
    }
}

/// The anchor, the sources of keys and the clock of one store. Clones share them.
#[derive(Clone, Default)]
struct Services {
    anchor: MemoryAnchor,
    data_keys: MemoryKeys,
    features: Features,
}

impl Services {
    fn fork(&self) -> Self {
        Self {
            anchor: self.anchor.fork(),
            data_keys: self.data_keys.fork(),
            features: self.features.fork(),
        }
    }

    fn open(self, disk: &Disk, seed: u64) -> Result<Db> {
        let builder = builder(seed).anchor(self.anchor).data_keys(self.data_keys);
        open(self.features.configure(builder), disk, seed)
    }
}

#[test]
fn it_agrees_with_the_model() {
    for_each_seed(2, |seed| {
        let disk = Disk::new(seed);
        let mut rng = Rng::with_seed(seed);
        let anchor = MemoryAnchor::default();
        let keys = MemoryKeys::default();
        let with_services =
            |builder: Builder| builder.anchor(anchor.clone()).data_keys(keys.clone());
        let steps = std::iter::repeat_with(|| Step::random_with_all_features(&mut rng))
            .take(900)
            .map(|step| match step {
                // The backup of an anchored store opens only read-only.
                Step::Backup { .. } => Step::Backup { read_only: true },
                step => step,
            });
        run_with_features(
            &builder(seed),
            &Features::default(),
            |builder| open(with_services(builder), &disk, seed).unwrap(),
            steps,
        );
    });
}

#[test]
fn it_survives_each_fault_at_any_operation() {
    for_each_seed(4, |seed| {
        let environment = || Environment {
            anchor: Some(Arc::new(MemoryAnchor::default())),
            data_keys: Some(Arc::new(MemoryKeys::default())),
            has_volume: has_volume(seed),
            has_worker: !has_volume(seed),
            // A volume has so many points that only every other one takes the longer workload.
            features: (seed % 4 != 1).then(Features::default),
        };
        let faults =
            [Fault::Halt, Fault::FailedSync, Fault::Full, Fault::ShortWrite, Fault::FailedRead];
        let sweep = CrashSweep {
            builder: builder(seed),
            seed,
            steps: if has_volume(seed) { 6 } else { 40 },
        };
        let points = sweep.run(faults[seed as usize / 2 % 5], &environment);
        assert!(points > 5);
        println!("crash points: {points}");
    });
}

/// No heartbeat is given, so the anchor alone must catch what is old.
#[test]
fn every_attack_gives_the_right_data_or_an_alarm() {
    for_each_seed(2, |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut offloaded = 0;
        let mut fill = |disk: &Disk, services: Services| {
            let db = services.clone().open(disk, seed).unwrap();
            let mut journal = Journal::begin(&db, Some(&services.features));
            journal.fill_erasable_keyspaces(&db, &mut rng);
            for _ in 0..40 {
                journal.commit_random(&db, &mut rng);
            }
            db.compact().unwrap();
            for _ in 0..10 {
                journal.commit_random(&db, &mut rng);
            }
            offloaded += db.stats().unwrap().offloaded_compactions;
            journal.check(&db).unwrap();
            db.close().unwrap();
            (journal, disk.image())
        };
        let disk = Disk::new(0);
        let services = Services::default();
        let (_, other_store) = fill(&Disk::new(0), Services::default());
        let (_, old) = fill(&disk, services.clone());
        let (_, fork) = fill(&Disk::holding(&old), services.fork());
        let (journal, image) = fill(&disk, services.clone());
        services.features.clock.set(ManualClock::start());
        let mut attacker = Attacker {
            old_copies: vec![old],
            other_stores: vec![other_store, fork],
            ..Attacker::default()
        };
        assert_eq!(offloaded == 0, has_volume(seed));
        for (name, bytes) in &image {
            let pages = || (0..bytes.len()).step_by(4096).collect();
            attacker.unit_offsets.insert(
                name.clone(),
                if name == DEVICE { pages() } else { disk.unit_offsets(name) },
            );
        }

        let attacks = Attack::ALL.repeat(12);
        let mut alarms = 0;
        for attack in &attacks {
            let mut tampered = image.clone();
            attacker.tamper(*attack, &mut tampered, &mut rng);
            let check = || {
                let db = services.fork().open(&Disk::holding(&tampered), seed)?;
                journal.check(&db)?;
                db.verify()
            };
            if let Err(error) = explain_failure(|| format!("{attack:?}"), check) {
                let is_alarm = matches!(error.kind(), ErrorKind::Tampered | ErrorKind::Rollback);
                assert!(is_alarm, "{attack:?}: {error:?}");
                alarms += 1;
            }
        }
        assert!(alarms > attacks.len() / 4, "{alarms}");
        println!("tamperings: {} ({alarms} raised an alarm)", attacks.len());
    });
}

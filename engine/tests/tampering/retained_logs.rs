//! A host that cuts the logs which the change feed retains.

use sealstone::{ErrorKind, Result};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::tamper::kind;
use sealstone_testkit::tamper_check::{Recipe, TamperTarget};
use sealstone_testkit::{refusal, tiny};

const FRAME_HEADER_BYTES: usize = 16;

/// Each log without its file, and without each of its records and all that follow that.
fn cuts(target: &TamperTarget) -> Vec<(String, Image)> {
    let mut cuts = Vec::new();
    for (name, offsets) in &target.attacker.unit_offsets {
        if !matches!(kind(name), "wal" | "changes") || offsets.is_empty() {
            continue;
        }
        let mut image = target.image.clone();
        for end in offsets.iter().rev().map(|offset| offset - FRAME_HEADER_BYTES) {
            image.get_mut(name).unwrap().truncate(end);
            cuts.push((format!("{name} cut at {end}"), image.clone()));
        }
        image.remove(name);
        cuts.push((format!("{name} deleted"), image));
    }
    cuts
}

#[track_caller]
fn assert_alarm(outcome: Result<()>) {
    let kind = refusal(outcome);
    assert!(matches!(kind, ErrorKind::Tampered | ErrorKind::Rollback), "{kind:?}");
}

/// A cut between records leaves a log that is genuine as far as it goes.
#[test]
fn a_cut_at_any_record_gives_the_commits_before_it_and_then_an_alarm() {
    let mut tamperings = 0;
    for_each_seed(4, |seed| {
        let recipe = Recipe { builder: tiny().max_open_files(1), has_all_features: true };
        let (target, store) = TamperTarget::still_open(recipe, seed, 60);
        for wanted in ["wal", "changes"] {
            assert!(target.image.keys().filter(|name| kind(name) == wanted).count() > 1);
        }
        target.journal.check(&store.db).unwrap();

        for (cut, image) in cuts(&target) {
            let check = || {
                let reader = target.open_read_only(&Disk::holding(&image));
                assert_alarm(reader.and_then(|db| target.journal.check_feed(&db)));

                // Here no open checks the sizes first.
                let disk = Disk::holding(&target.image);
                let reader = target.open_read_only(&disk).unwrap();
                disk.overwrite(&image);
                assert_alarm(target.journal.check_feed(&reader));
            };
            explain_failure(|| cut.clone(), check);
            tamperings += 2;
        }
    });
    println!("tamperings: {tamperings} (all raised an alarm)");
}

//! Any bytes as a proof, and edits to a genuine one behind a right checksum. Whatever is accepted is true.
#![no_main]

use std::sync::LazyLock;

use sealstone::{Db, KeyspaceOptions, MemoryStorage, SignedDigest};
use sealstone_proof::format::{Envelope, Reader, Span, Statement};
use sealstone_proof::{Digest, Freshness, Verifier};

static SCENE: LazyLock<(Db, SignedDigest, Digest)> = LazyLock::new(|| {
    let builder = sealstone_testkit::tiny().default_keyspace(KeyspaceOptions::new().proofs(true));
    let db = builder.open_storage(MemoryStorage::new(), &sealstone_testkit::key()).unwrap();
    for number in 0..=u8::MAX {
        let key = number.wrapping_mul(37) % 64;
        match number % 16 {
            0 => db.delete_range([key]..[key + 3]),
            1 | 2 => db.delete([key]),
            _ => db.put([key], [number]),
        }
        .unwrap();
    }
    let (signed, verifier) = (
        db.digest().unwrap(),
        Verifier::new(db.public_key().unwrap(), "default", Freshness::AtLeast(0)),
    );
    let digest = verifier.digest(signed.as_bytes()).unwrap();
    (db, signed, digest)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (db, signed, digest) = &*SCENE;
    let _ = (Statement::decode(input), digest.range(b"", None, input));
    let [first, last, start, end, edits @ ..] = input else { return };
    let proof = signed.prove_range([first % 70]..[last % 70]).next().unwrap().unwrap();
    let genuine = Envelope::decode(&mut Reader(&proof)).unwrap();
    let mut trees = genuine.trees.to_vec();
    for edit in edits.chunks_exact(4) {
        let at = usize::from(u16::from_le_bytes([edit[0], edit[1]])) % (trees.len() + 1);
        trees.splice(
            at..trees.len().min(at + usize::from(edit[2] >> 1)),
            (edit[2] % 2 == 1).then_some(edit[3]),
        );
    }
    let (start, end) = ([start % 70], [end % 70]);
    for trees in [&trees[..], edits] {
        let forged = Envelope { asked: Span { start: &start, end: Some(&end) }, trees, ..genuine };
        if let Ok(page) = digest.check(&forged.encode()) {
            let truth = db
                .range(start..end)
                .map(Result::unwrap)
                .map(|(key, value)| (key.to_vec(), value.to_vec()));
            assert!(truth.eq(page.entries));
        }
    }
});

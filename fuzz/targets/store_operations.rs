//! A whole store against the model. Every three bytes choose one step. A byte that is left over adds
//! expiry, the feed and erasure.

#![no_main]

use fastrand::Rng;
use sealstone::{Builder, MemoryStorage};
use sealstone_testkit::features::Features;
use sealstone_testkit::script::{Step, run_with, run_with_features};
use sealstone_testkit::{key, tiny};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (seeds, rest) = input.as_chunks();
    let rng = |&[a, b, c]: &[u8; 3]| Rng::with_seed(u32::from_le_bytes([a, b, c, 0]).into());
    let rngs = seeds.iter().take(300).map(rng);
    let storage = MemoryStorage::new();
    let open = |builder: Builder| builder.open_storage(storage.clone(), &key()).unwrap();
    match rest.first() {
        None => {
            run_with(&tiny(), open, rngs.map(|mut rng| Step::random(&mut rng)));
        }
        Some(&retained) => {
            let features = Features::retaining(u64::from(retained) << 6);
            let steps = rngs.map(|mut rng| Step::random_with_all_features(&mut rng));
            run_with_features(&tiny(), &features, open, steps);
        }
    }
});

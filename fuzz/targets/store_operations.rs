//! A whole store against the model. Every three bytes choose one step.

#![no_main]

use fastrand::Rng;
use sealstone::MemoryStorage;
use sealstone_testkit::script::{Step, run};
use sealstone_testkit::tiny;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let step = |&[a, b, c]: &[u8; 3]| {
        Step::random(&mut Rng::with_seed(u32::from_le_bytes([a, b, c, 0]).into()))
    };
    run(&tiny(), MemoryStorage::new(), input.as_chunks().0.iter().take(300).map(step));
});

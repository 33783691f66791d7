//! A whole store whose files are edited: it must give the right data or the right error.

#![no_main]

use std::sync::LazyLock;

use fastrand::Rng;
use sealstone_testkit::disk::Disk;
use sealstone_testkit::tamper::Attack;
use sealstone_testkit::tamper_check::{Recipe, Shutdown, TamperTarget};
use sealstone_testkit::{tiny, with_random_layout};

static TARGETS: LazyLock<[TamperTarget; 4]> = LazyLock::new(|| {
    [1, 2, 3, 4].map(|seed| {
        let builder = with_random_layout(tiny(), seed);
        let recipe = Recipe { builder, has_all_features: seed > 2 };
        TamperTarget::new(recipe, seed, 25, Shutdown::for_seed(seed))
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, edits)) = input.split_first() else { return };
    let target = &TARGETS[usize::from(choice % 4)];
    let mut image = target.image.clone();
    for &[action, file, low, high, mask] in edits.as_chunks().0.iter().take(8) {
        let at = u16::from_le_bytes([low, high]);
        let count = image.len().max(1);
        if let Some(&attack) = Attack::ALL.get(usize::from(action)) {
            target.attacker.tamper(attack, &mut image, &mut Rng::with_seed(at.into()));
        } else if let Some(bytes) = image.values_mut().nth(usize::from(file) % count)
            && let Some(byte) = bytes.get_mut(usize::from(at))
        {
            *byte ^= mask;
        }
    }
    if choice & 4 != 0 {
        target.check_salvage(&Disk::holding(&image));
    }
    target.check_closed(&Disk::holding(&image), &mut Rng::with_seed(choice.into()));
});

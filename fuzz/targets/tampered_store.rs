//! A whole store whose files are edited: it must give the right data or the right error.

#![no_main]

use std::sync::LazyLock;

use fastrand::Rng;
use sealstone_testkit::disk::Disk;
use sealstone_testkit::hostile::Victim;
use sealstone_testkit::tamper::Attack;
use sealstone_testkit::{tiny, with_random_layout};

static VICTIMS: LazyLock<[Victim; 2]> = LazyLock::new(|| {
    [(1, false), (2, true)].map(|(seed, is_closed)| {
        Victim::new(&with_random_layout(tiny(), seed), seed, 25, is_closed)
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, edits)) = input.split_first() else { return };
    let victim = &VICTIMS[usize::from(choice % 2)];
    let mut image = victim.image.clone();
    for &[action, file, low, high, mask] in edits.as_chunks().0.iter().take(8) {
        let (at, count) = (u16::from_le_bytes([low, high]), image.len().max(1));
        if let Some(&attack) = Attack::ALL.get(usize::from(action)) {
            victim.loot.tamper(attack, &mut image, &mut Rng::with_seed(at.into()));
        } else if let Some(bytes) = image.values_mut().nth(usize::from(file) % count) {
            bytes.get_mut(usize::from(at)).into_iter().for_each(|byte| *byte ^= mask);
        }
    }
    if choice & 2 != 0 {
        victim.judge_salvage(&Disk::holding(&image));
    }
    victim.judge_closed(&Disk::holding(&image), &mut Rng::with_seed(choice.into()));
});

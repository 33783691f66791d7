//! The frames of a log, with forged checksums.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sealstone::fuzzing::log_frames(input));

//! What a client sends the server.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sealstone_server::fuzz(input));

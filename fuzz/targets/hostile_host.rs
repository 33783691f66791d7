//! A host that writes anything into an enclave's rings, and sends it any frames and replies.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    sealstone_link::fuzz_hostile_host(input);
});

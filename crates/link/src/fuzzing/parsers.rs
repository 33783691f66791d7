//! Feeds arbitrary bytes to both ends' parsers.

use crate::host::framing::read_request;
use crate::transport::LocalAddress;
use crate::wire::{MAX_DATA_BYTES, read_reply};

/// Reads `bytes` as an address, as a stream of requests, and as a stream of replies.
pub fn fuzz_link(bytes: &[u8]) {
    let _ = String::from_utf8_lossy(bytes).parse::<LocalAddress>();

    let mut requests = bytes;
    let mut buffer = Vec::new();
    while let Ok(received) = read_request(&mut requests, &mut buffer, MAX_DATA_BYTES) {
        assert!(received.length <= MAX_DATA_BYTES);
    }

    let mut replies = bytes;
    while !replies.is_empty() {
        match read_reply(&mut replies, 64) {
            Ok(data) => assert!(data.len() <= 64),
            Err(cause) => assert!(!cause.to_string().contains(char::is_control)),
        }
    }
}

#[test]
fn no_bytes_exceed_a_limit_or_put_a_control_character_into_a_message() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        // Mostly zeros, so that many lengths are small enough to be followed.
        let bytes = (0..60).map(|_| if random.u8(..4) == 0 { random.u8(..24) } else { 0 });
        fuzz_link(&Vec::from_iter(bytes));
    }
}

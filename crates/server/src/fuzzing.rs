//! The fuzz targets' entry to the request parser and the commands on keys.

use bytes::Bytes;
use sealstone::{Db, ErrorKind, MemoryStorage, RootKey};

use crate::local::LocalClient;
use crate::resp::{Parsed, Parser};

/// Parses any bytes as requests, whole and in pieces, which must agree. Then it runs them on a new store.
pub fn fuzz(input: &[u8]) {
    let whole = requests(input, usize::MAX);
    assert_eq!(whole, requests(input, 3));
    if whole.is_empty() {
        return;
    }

    // The budget keeps the values small.
    let builder = Db::builder().background_threads(0).trusted_memory(8 << 20);
    let db = builder.open_storage(MemoryStorage::new(), &RootKey::generate().unwrap()).unwrap();
    let mut client = LocalClient::new(&db).unwrap();
    for request in whole {
        if let Err(error) = client.call(&request) {
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        }
    }
    client.commit().unwrap();
}

/// The requests up to the first bad one, when `input` arrives `piece_bytes` at a time.
fn requests(input: &[u8], piece_bytes: usize) -> Vec<Vec<Bytes>> {
    let mut parser = Parser::default();
    let mut found = Vec::new();
    for piece in input.chunks(piece_bytes) {
        parser.push(piece);
        assert!(parser.peek_single_arguments().count() <= input.len());
        loop {
            match parser.next(1000) {
                Parsed::Request(arguments) => found.push(arguments),
                Parsed::Incomplete => break,
                Parsed::TooLarge(_) | Parsed::Malformed(_) => return found,
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    const VALID: &[u8] = b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2\r\n\r\n\r\n\
        scan 0 match * count 1\r\n\r\n\
        *2\r\n$4\r\nINCR\r\n$0\r\n\r\n";

    #[test]
    fn damaged_requests_parse_alike_in_any_pieces() {
        assert_eq!(super::requests(VALID, 1).len(), 3);

        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut input = VALID.to_vec();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(..input.len());
                let removed = at..at + rng.usize(..2);
                let inserted = std::iter::repeat_n(b"*$\r\n-09 "[rng.usize(..8)], rng.usize(..25));
                input.splice(removed, inserted);
            }
            super::fuzz(&input);
        }
    }
}

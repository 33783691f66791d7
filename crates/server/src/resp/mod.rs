//! The Redis protocol. The crates for it parse any nesting, and only whole messages; a server needs flat
//! requests, and their size before it makes room for them.

mod reply;
mod request;

pub(crate) use reply::Replies;
pub(crate) use request::{Parsed, Parser, size_of_request};

/// Parses any bytes as requests, whole and in pieces, which must agree.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    let commands = |piece_bytes: usize| {
        let (mut parser, mut found) = (Parser::default(), Vec::new());
        for piece in input.chunks(piece_bytes) {
            parser.push(piece);
            loop {
                match parser.next(1000) {
                    Parsed::Request(arguments) => found.push(arguments),
                    Parsed::Incomplete => break,
                    Parsed::TooLarge | Parsed::Malformed(_) => return found,
                }
            }
        }
        found
    };
    let whole = commands(usize::MAX);
    assert_eq!(whole, commands(3));
    whole.into_iter().for_each(|arguments| drop(crate::command::parse(arguments)));
}

#[cfg(test)]
mod tests {
    #[test]
    fn damaged_requests_parse_alike_in_any_pieces() {
        let genuine = b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2\r\n\r\n\r\nscan 0 match * count 1\r\n\r\n*2\r\n$4\r\nINCR\r\n$0\r\n\r\n";
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut input = genuine.to_vec();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(..input.len());
                input.splice(
                    at..at + rng.usize(..2),
                    std::iter::repeat_n(b"*$\r\n-09 "[rng.usize(..8)], rng.usize(..25)),
                );
            }
            super::fuzz(&input);
        }
    }
}

//! Splits an inline command into words, as it is typed into a plain socket.

use bytes::Bytes;

/// `None` if a quote is not closed, or is followed by more of its word.
pub(super) fn split(mut line: &[u8]) -> Option<Vec<Bytes>> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(words);
        }
        let mut word = Vec::new();
        line = read_word(line, &mut word)?;
        words.push(word.into());
    }
}

/// Returns what follows the word.
fn read_word<'a>(mut line: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        match line {
            [quote @ (b'"' | b'\''), rest @ ..] => {
                let rest = read_quoted(rest, *quote, word)?;
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest);
            }
            [byte, rest @ ..] if !byte.is_ascii_whitespace() => {
                word.push(*byte);
                line = rest;
            }
            _ => return Some(line),
        }
    }
}

/// Returns what follows the closing quote.
fn read_quoted<'a>(mut line: &'a [u8], quote: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, rest) = match line {
            [] => return None,
            [byte, rest @ ..] if *byte == quote => return Some(rest),
            [b'\\', b'\'', rest @ ..] => (b'\'', rest),
            [b'\\', escape @ ..] if quote == b'"' => unescape(escape)?,
            [byte, rest @ ..] => (*byte, rest),
        };
        word.push(byte);
        line = rest;
    }
}

/// The byte that the text after a backslash stands for, and what follows it.
fn unescape(text: &[u8]) -> Option<(u8, &[u8])> {
    if let [b'x', high, low, rest @ ..] = text
        && let Ok::<[u8; 1], _>([byte]) = hex::FromHex::from_hex([*high, *low])
    {
        return Some((byte, rest));
    }
    let (letter, rest) = text.split_first()?;
    let byte = match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => *other,
    };
    Some((byte, rest))
}

//! The character classes of Lua's patterns.

use crate::error::{Error, Result};

/// Splits off what matches one byte: a byte, `.`, `%x` or `[set]`. `pattern` is not empty.
pub fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    match pattern {
        [b'%'] => Err(Error::message("malformed pattern (ends with '%')")),
        [b'%', ..] => Ok(pattern.split_at(2)),
        [b'[', ..] => {
            // The first member may be `]`.
            let first = if pattern.starts_with(b"[^") { 2 } else { 1 };
            let mut index = first;
            loop {
                match pattern.get(index) {
                    None => return Err(Error::message("malformed pattern (missing ']')")),
                    Some(b']') if index > first => return Ok(pattern.split_at(index + 1)),
                    Some(b'%') => index += 2,
                    Some(_) => index += 1,
                }
            }
        }
        _ => Ok(pattern.split_at(1)),
    }
}

pub fn class_contains(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => escape_contains(*letter, byte),
        [b'[', b'^', members @ .., b']'] => !set_contains(members, byte),
        [b'[', members @ .., b']'] => set_contains(members, byte),
        _ => class == [byte],
    }
}

fn set_contains(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_member, rest) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (escape_contains(*letter, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_member {
            return true;
        }
        members = rest;
    }
}

fn escape_contains(letter: u8, byte: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is_member != letter.is_ascii_uppercase()
}

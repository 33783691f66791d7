//! Splits JSON into tokens. Like `cjson`, it accepts any bytes in strings, and numbers that JSON forbids.

use std::borrow::Cow;

pub enum Token<'t> {
    ObjectStart,
    ObjectEnd,
    ArrayStart,
    ArrayEnd,
    Colon,
    Comma,
    String(Cow<'t, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    /// Its name in `cjson`'s messages.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ObjectStart => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayStart => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::String(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(problem) => problem,
        }
    }
}

pub struct Lexer<'t> {
    text: &'t [u8],
    accepts_invalid_numbers: bool,
    pub offset: usize,
    /// Where the last token, or its problem, starts.
    pub token_offset: usize,
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t [u8], accepts_invalid_numbers: bool) -> Self {
        Self { text, accepts_invalid_numbers, offset: 0, token_offset: 0 }
    }

    pub fn next_token(&mut self) -> Token<'t> {
        self.offset += count_while(self.rest(), |byte| b" \t\r\n".contains(byte));
        self.token_offset = self.offset;
        let rest = self.rest();
        let (token, length) = match rest.first() {
            None | Some(0) => (Token::End, 0),
            Some(b'{') => (Token::ObjectStart, 1),
            Some(b'}') => (Token::ObjectEnd, 1),
            Some(b'[') => (Token::ArrayStart, 1),
            Some(b']') => (Token::ArrayEnd, 1),
            Some(b':') => (Token::Colon, 1),
            Some(b',') => (Token::Comma, 1),
            Some(b'"') => return self.string(),
            Some(b'-' | b'0'..=b'9') => return self.number(),
            _ if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            _ if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            _ if rest.starts_with(b"null") => (Token::Null, 4),
            _ if self.accepts_invalid_numbers && is_invalid_number(rest) => return self.number(),
            _ => (Token::Invalid("invalid token"), 0),
        };
        self.offset += length;
        token
    }

    fn rest(&self) -> &'t [u8] {
        &self.text[self.offset..]
    }

    fn number(&mut self) -> Token<'t> {
        match parse_number(self.rest()) {
            Some((number, length))
                if self.accepts_invalid_numbers || !is_invalid_number(self.rest()) =>
            {
                self.offset += length;
                Token::Number(number)
            }
            _ => Token::Invalid("invalid number"),
        }
    }

    fn string(&mut self) -> Token<'t> {
        self.offset += 1;
        let mut unescaped = Vec::new();
        let problem = loop {
            let rest = self.rest();
            let plain = &rest[..memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len())];
            self.offset += plain.len();
            match self.rest() {
                [b'"', ..] if unescaped.is_empty() => {
                    self.offset += 1;
                    return Token::String(plain.into());
                }
                [b'"', ..] => {
                    self.offset += 1;
                    unescaped.extend_from_slice(plain);
                    return Token::String(unescaped.into());
                }
                escape @ [b'\\', ..] => match parse_escape(escape) {
                    Some((character, length)) => {
                        self.offset += length;
                        unescaped.extend_from_slice(plain);
                        unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    }
                    None if escape.starts_with(b"\\u") => break "invalid unicode escape code",
                    None => break "invalid escape code",
                },
                _ => break "unexpected end of string",
            }
        };
        self.token_offset = self.offset;
        Token::Invalid(problem)
    }
}

/// Gives the character and the length of its escape.
fn parse_escape(text: &[u8]) -> Option<(char, usize)> {
    let character = match *text.get(1)? {
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        byte @ (b'"' | b'\\' | b'/') => byte.into(),
        _ => {
            let units = text.chunks(6).map_while(parse_code_unit);
            let character = char::decode_utf16(units).next()?.ok()?;
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}

fn parse_code_unit(escape: &[u8]) -> Option<u16> {
    let mut unit = [0; 2];
    hex::decode_to_slice(escape.strip_prefix(b"\\u")?, &mut unit).ok()?;
    Some(u16::from_be_bytes(unit))
}

/// Whether `text` starts like a number of C that JSON forbids.
fn is_invalid_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    text.starts_with(b"+")
        || matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || starts_with_word(unsigned, "inf")
        || starts_with_word(unsigned, "nan")
}

/// Reads a number like C's `strtod`, but without hexadecimal fractions. Gives it and its length.
fn parse_number(text: &[u8]) -> Option<(f64, usize)> {
    let sign_length = usize::from(matches!(text, [b'+' | b'-', ..]));
    let unsigned = &text[sign_length..];
    let (magnitude, length) = match unsigned {
        [b'0', b'x' | b'X', digits @ ..] if digits.first().is_some_and(u8::is_ascii_hexdigit) => {
            let values = digits.iter().map_while(|&digit| char::from(digit).to_digit(16));
            (
                values.clone().fold(0.0, |sum, value| sum * 16.0 + f64::from(value)),
                2 + values.count(),
            )
        }
        _ => {
            let word = ["infinity", "inf", "nan"]
                .into_iter()
                .find(|word| starts_with_word(unsigned, word));
            let length = word.map_or_else(|| decimal_length(unsigned), str::len);
            (str::from_utf8(&unsigned[..length]).ok()?.parse().ok()?, length)
        }
    };
    Some((if text.starts_with(b"-") { -magnitude } else { magnitude }, sign_length + length))
}

fn decimal_length(text: &[u8]) -> usize {
    let mut length = count_while(text, u8::is_ascii_digit);
    if let [b'.', fraction @ ..] = &text[length..] {
        length += 1 + count_while(fraction, u8::is_ascii_digit);
    }
    if let [b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..] = &text[length..]
        && digits.first().is_some_and(u8::is_ascii_digit)
    {
        length = text.len() - digits.len() + count_while(digits, u8::is_ascii_digit);
    }
    length
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

fn count_while(text: &[u8], predicate: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| predicate(byte)).count()
}

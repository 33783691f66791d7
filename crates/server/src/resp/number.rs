//! Integers and doubles as Redis reads and writes them.

/// Doubles up to this size that are whole numbers are written as integers.
const MAX_PLAIN_INTEGER: f64 = (i64::MAX / 2) as f64;

/// Reads an integer that has no sign but minus, and no leading zero.
#[inline]
pub(crate) fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        b"0" => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}

/// Reads a number or an infinity. It refuses NaN, and what a double cannot hold.
pub(crate) fn parse_double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    if let Some(number) = parse_hexadecimal(text) {
        return Some(number as f64);
    }
    let number: f64 = text.parse().ok()?;
    let digits = text.split(['e', 'E']).next().unwrap_or_default();
    let is_nonzero_number = digits.contains(|digit| matches!(digit, '1'..='9'));
    let is_out_of_range = is_nonzero_number && (number == 0.0 || number.is_infinite());
    (!number.is_nan() && !is_out_of_range).then_some(number)
}

/// C's `strtod`, which Redis uses, takes these too.
pub(super) fn parse_hexadecimal(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    u64::from_str_radix(digits, 16).ok()
}

/// The shortest text that reads back as `number`, with an exponent where Redis has one.
pub(crate) fn format_double(number: f64) -> String {
    let is_plain_integer = number.fract() == 0.0 && number.abs() <= MAX_PLAIN_INTEGER;
    if is_plain_integer && number != 0.0 {
        return itoa::Buffer::new().format(number as i64).into();
    }

    let scientific = format!("{number:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    let digit_count = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let last_digit_exponent = exponent - digit_count + 1;
    let is_plain = match last_digit_exponent {
        0.. => last_digit_exponent < 8,
        ..0 => last_digit_exponent > -7 || exponent.abs() < 4,
    };
    if is_plain { number.to_string() } else { format!("{mantissa}e{exponent:+}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_are_written_as_redis_writes_them() {
        for text in [
            "0",
            "-3",
            "1.5",
            "0.001",
            "0.000001",
            "1e-7",
            "1e+30",
            "1.7976931348623157e+308",
            "3.0000000000000004",
            "1000000000000000000",
            "inf",
            "-inf",
            "5e-324",
        ] {
            assert_eq!(format_double(parse_double(text.as_bytes()).unwrap()), text);
        }
    }

    #[test]
    fn what_is_no_number_is_refused() {
        for text in ["", " 1", "1 ", "nan", "1e400", "1e-400", "1x"] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text}");
        }
        for text in ["", "-", "-0", "+1", "01", "1.0", "9223372036854775808"] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
        }
    }
}

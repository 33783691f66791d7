//! Converts numbers as Redis does.

const TWO_TO_THE_63: f64 = -(i64::MIN as f64);

/// Truncates like a cast in C on x86-64, where all that does not fit becomes the least integer.
pub fn truncate(number: f64) -> i64 {
    if number.abs() < TWO_TO_THE_63 { number as i64 } else { i64::MIN }
}

pub fn exact_integer(number: f64) -> Option<i64> {
    let integer = truncate(number);
    (integer as f64 == number).then_some(integer)
}

/// The fewest digits that give `number` back, laid out as in Redis's commands and replies.
pub fn shortest(number: f64) -> String {
    if !number.is_finite() {
        return non_finite(number);
    }
    if let Some(integer) = exact_integer(number).filter(|integer| integer.unsigned_abs() <= 1 << 62)
    {
        return integer.to_string();
    }
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = split_exponent(&scientific);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let decimals = digits - 1 - exponent;
    let is_plain =
        if decimals <= 0 { exponent < digits + 7 } else { decimals < 7 || exponent.abs() < 4 };
    if is_plain { number.to_string() } else { format!("{mantissa}e{exponent:+}") }
}

/// C's `%.{precision}g`, for a precision of 1 to 17.
pub fn with_precision(number: f64, precision: usize) -> String {
    if !number.is_finite() {
        return non_finite(number);
    }
    if let Some(integer) = exact_integer(number)
        && (1..10_u64.pow(precision as u32)).contains(&integer.unsigned_abs())
    {
        return integer.to_string();
    }
    let scientific = format!("{number:.*e}", precision - 1);
    let (mantissa, exponent) = split_exponent(&scientific);
    if !(-4..precision as i32).contains(&exponent) {
        return format!("{}e{exponent:+03}", trim_fraction(mantissa));
    }
    let decimals = (precision as i32 - 1 - exponent) as usize;
    trim_fraction(&format!("{number:.decimals$}")).to_owned()
}

fn non_finite(number: f64) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    let name = if number.is_nan() { "nan" } else { "inf" };
    format!("{sign}{name}")
}

fn split_exponent(scientific: &str) -> (&str, i32) {
    let (mantissa, exponent) = scientific.split_once('e').expect("a finite number has an exponent");
    (mantissa, exponent.parse().expect("an exponent is an integer"))
}

fn trim_fraction(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

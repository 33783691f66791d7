//! The 80-bit floats in which Redis on x86-64 does `INCRBYFLOAT`. With doubles, 0.1 and 0.2 would not
//! make 0.3.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

use super::number::parse_hexadecimal;

const MAX_TEXT_BYTES: usize = 5 << 10;
const DECIMAL_PLACES: usize = 17;
/// The stored exponent of a number whose 64 bits of mantissa are an integer.
const INTEGER_EXPONENT: i32 = 16383 + 63;

#[derive(Clone, Copy, Default)]
pub(crate) struct LongDouble(X87DoubleExtended);

impl LongDouble {
    /// Reads a number or an infinity. It refuses NaN, and what is out of range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() < MAX_TEXT_BYTES)?;
        if let Some(number) = parse_hexadecimal(text) {
            return Some(Self(X87DoubleExtended::from_u128(number.into()).value));
        }

        // The standard library decides the syntax, which is that of C.
        let rounded: f64 = text.parse().ok().filter(|number: &f64| !number.is_nan())?;
        if !text.contains(|letter: char| letter.is_ascii_digit()) {
            return Some(Self(if rounded < 0.0 { -Self::infinity() } else { Self::infinity() }));
        }
        let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let has_vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        let is_out_of_range = has_vanished || parsed.status.contains(Status::OVERFLOW);
        (!is_out_of_range).then_some(Self(parsed.value))
    }

    fn infinity() -> X87DoubleExtended {
        X87DoubleExtended::INFINITY
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, rounded to 17 decimal places and without trailing zeros. `None` if it is not finite.
    pub fn sum_as_text(self, other: Self) -> Option<String> {
        let sum = (self.0 + other.0).value;
        if !sum.is_finite() {
            return None;
        }

        let bits = sum.to_bits();
        let mantissa = bits as u64;
        let exponent = (bits >> 64 & 0x7fff) as i32 - INTEGER_EXPONENT;
        let digits = match u32::try_from(exponent) {
            Ok(doublings) => integer_digits(mantissa, doublings),
            Err(_) => fraction_digits(mantissa, exponent.unsigned_abs()),
        };
        let has_sign = sum.is_negative() && digits != "0";
        Some(if has_sign { format!("-{digits}") } else { digits })
    }
}

/// `mantissa` divided by two to the power of `halvings`.
fn fraction_digits(mantissa: u64, halvings: u32) -> String {
    let scale = 10u128.pow(DECIMAL_PLACES as u32);
    let scaled = u128::from(mantissa) * scale;
    // `scaled` has at most 121 bits, so more halvings would give zero too.
    let halvings = halvings.min(127);
    let truncated = scaled >> halvings;
    let remainder = scaled - (truncated << halvings);
    let half = 1 << (halvings - 1);
    let rounds_up = remainder > half || (remainder == half && truncated % 2 == 1);
    let rounded = truncated + u128::from(rounds_up);

    let text = format!("{}.{:0DECIMAL_PLACES$}", rounded / scale, rounded % scale);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// `mantissa` times two to the power of `doublings`.
fn integer_digits(mantissa: u64, mut doublings: u32) -> String {
    const BASE: u128 = 10u128.pow(18);

    // The digits in that base, with the least significant first.
    let mut limbs = vec![u128::from(mantissa) % BASE, u128::from(mantissa) / BASE];
    while doublings > 0 {
        let step = doublings.min(59);
        let mut carry = 0;
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            *limb = product % BASE;
            carry = product / BASE;
        }
        if carry > 0 {
            limbs.push(carry);
        }
        doublings -= step;
    }

    let mut text = String::new();
    for limb in limbs.iter().rev() {
        write!(text, "{limb:018}").expect("a string takes any text");
    }
    text.trim_start_matches('0').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_those_of_redis() {
        for (left, right, sum) in [
            ("0.1", "0.2", "0.3"),
            ("10.50", "+.1", "10.6"),
            ("5.0e3", "200.", "5200"),
            ("1", "-1", "0"),
            ("-1e-30", "0", "0"),
            ("17179869184", "-1.5", "17179869182.5"),
            ("1e25", "0", "10000000000000000000000000"),
            ("1e30", "0", "1000000000000000000024696061952"),
        ] {
            let [left, right] =
                [left, right].map(|text| LongDouble::parse(text.as_bytes()).unwrap());
            assert_eq!(left.sum_as_text(right).unwrap(), sum);
        }
        assert!(LongDouble::parse(b"1e5000").is_none());
        assert!(LongDouble::parse(b"1e99999999999999999999").is_none());
        assert!(LongDouble::parse(b"-inf").unwrap().sum_as_text(LongDouble::default()).is_none());
    }
}

//! `bit`: operations on 32-bit integers.

use crate::error::Result;
use crate::vm::{Native, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("tobit", |stack| unary(stack, |bits| bits)),
    ("bnot", |stack| unary(stack, |bits| !bits)),
    ("bswap", |stack| unary(stack, u32::swap_bytes)),
    ("band", |stack| fold(stack, |left, right| left & right)),
    ("bor", |stack| fold(stack, |left, right| left | right)),
    ("bxor", |stack| fold(stack, |left, right| left ^ right)),
    ("lshift", |stack| binary(stack, u32::wrapping_shl)),
    ("rshift", |stack| binary(stack, u32::wrapping_shr)),
    ("arshift", |stack| binary(stack, |bits, count| (bits as i32).wrapping_shr(count) as u32)),
    ("rol", |stack| binary(stack, u32::rotate_left)),
    ("ror", |stack| binary(stack, u32::rotate_right)),
    ("tohex", to_hex),
];

fn unary(stack: &mut Stack, operation: fn(u32) -> u32) -> Result<usize> {
    signed_result(stack, operation(bits_argument(stack, 1)?))
}

fn binary(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Result<usize> {
    signed_result(stack, operation(bits_argument(stack, 1)?, bits_argument(stack, 2)?))
}

fn fold(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Result<usize> {
    let mut bits = bits_argument(stack, 1)?;
    for position in 2..=stack.argument_count() {
        bits = operation(bits, bits_argument(stack, position)?);
    }
    signed_result(stack, bits)
}

/// A negative width asks for upper case.
fn to_hex(stack: &mut Stack) -> Result<usize> {
    let bits = bits_argument(stack, 1)?;
    let width = if stack.argument_count() < 2 { 8 } else { bits_argument(stack, 2)? as i32 };
    let digits = if width < 0 { format!("{bits:08X}") } else { format!("{bits:08x}") };
    let skipped = digits.len().saturating_sub(width.unsigned_abs() as usize);
    stack.string(&digits.as_bytes()[skipped..])?;
    Ok(1)
}

fn bits_argument(stack: &Stack, position: usize) -> Result<u32> {
    // The sum holds the rounded number, modulo 2^32, in the low bits of its mantissa.
    const OFFSET: f64 = (3_u64 << 51) as f64;
    Ok((stack.number_argument(position)? + OFFSET).to_bits() as u32)
}

fn signed_result(stack: &mut Stack, bits: u32) -> Result<usize> {
    stack.results(&[Value::Number((bits as i32).into())])
}

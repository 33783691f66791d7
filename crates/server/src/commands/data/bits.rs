//! The commands that treat a string as bits. Bit 0 is the most significant of the first byte.

use std::ops::Range;

use bytes::Bytes;

use super::strings::{StringUpdate, replace, substring_range};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{SYNTAX_ERROR, count_from, index_range, integer, keyword};
use crate::commands::context::Context;

/// Redis takes the offsets of 512 MiB.
const MAX_BITS: usize = 1 << 32;
const BAD_OFFSET: Abort = Abort::mistake("ERR bit offset is not an integer or out of range");

pub(crate) fn getbit(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let offset = bit_offset(&arguments[1])?;
    let value = context.data.string_bytes(&context.key(&arguments[0]))?.unwrap_or_default();
    context.replies.flag(bit_at(&value, offset));
    Ok(())
}

pub(crate) fn setbit(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let offset = bit_offset(&arguments[1])?;
    let bit = match &arguments[2][..] {
        b"0" => false,
        b"1" => true,
        _ => return Err(Abort::mistake("ERR bit is not an integer or out of range")),
    };

    let string = StringUpdate::begin(context, &arguments[0])?;
    let old_bit = bit_at(string.bytes(), offset);
    context.replies.flag(old_bit);
    if old_bit == bit && string.exists() && offset / 8 < string.bytes().len() {
        return Ok(());
    }
    let mut bytes = string.grown_to(context, offset / 8 + 1)?;
    bytes[offset / 8] ^= u8::from(old_bit != bit) << (7 - offset % 8);
    string.finish(context, bytes, "setbit")
}

pub(crate) fn bitcount(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (first, last, unit_bits) = match &arguments[1..] {
        [] => (0, -1, 8),
        [first, last, unit @ ..] if unit.len() <= 1 => {
            (integer(first)?, integer(last)?, unit_bits(unit.first())?)
        }
        _ => return Err(SYNTAX_ERROR),
    };
    let value = context.data.string_bytes(&context.key(&arguments[0]))?.unwrap_or_default();
    let units = substring_range(first, last, value.len() * 8 / unit_bits);

    let bytes = masked_bytes(&value, units.start * unit_bits..units.end * unit_bits, 0);
    context.replies.integer(bytes.map(|(_, byte)| byte.count_ones() as usize).sum::<usize>());
    Ok(())
}

pub(crate) fn bitpos(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let inversion = match integer(&arguments[1])? {
        0 => u8::MAX,
        1 => 0,
        _ => return Err(Abort::mistake("ERR The bit argument must be 1 or 0.")),
    };
    if arguments.len() > 5 {
        return Err(SYNTAX_ERROR);
    }
    let first = arguments.get(2).map_or(Ok(0), |text| integer(text))?;
    let unit_bits = unit_bits(arguments.get(4))?;
    let last = arguments.get(3).map(|text| integer(text)).transpose()?;

    let Some(value) = context.data.string_bytes(&context.key(&arguments[0]))? else {
        context.replies.integer(if inversion == 0 { -1 } else { 0 });
        return Ok(());
    };
    let len = value.len() * 8 / unit_bits;
    let units = index_range(first, last.unwrap_or(-1).max(-(len as i64)), len);
    let bits = units.start * unit_bits..units.end * unit_bits;

    let found = masked_bytes(&value, bits.clone(), inversion).find(|(_, byte)| *byte != 0);
    let position = match found {
        Some((index, byte)) => (index * 8) as i64 + i64::from(byte.leading_zeros()),
        // Without an end, the string counts as followed by zeros.
        None if inversion != 0 && last.is_none() && !bits.is_empty() => bits.end as i64,
        None => -1,
    };
    context.replies.integer(position);
    Ok(())
}

pub(crate) fn bitop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let sources = &arguments[2..];
    let operation = keyword(&arguments[0]);
    let combine: fn(u8, u8) -> u8 = match &operation[..] {
        b"AND" => |a, b| a & b,
        b"OR" => |a, b| a | b,
        b"XOR" => |a, b| a ^ b,
        b"NOT" if sources.len() == 1 => |a, _| a,
        b"NOT" => {
            return Err(Abort::mistake("ERR BITOP NOT must be called with a single source key."));
        }
        _ => return Err(SYNTAX_ERROR),
    };

    let mut result = Vec::new();
    for (index, name) in sources.iter().enumerate() {
        let source = context.data.string_bytes(&context.key(name))?.unwrap_or_default();
        context.replies.charge(source.len().saturating_sub(result.len()))?;
        result.resize(result.len().max(source.len()), 0);
        for (byte, other) in result.iter_mut().zip(source.iter().chain(std::iter::repeat(&0))) {
            *byte = if index == 0 { *other } else { combine(*byte, *other) };
        }
    }
    if operation == b"NOT" {
        for byte in &mut result {
            *byte = !*byte;
        }
    }

    context.replies.integer(result.len());
    let target = context.key(&arguments[1]);
    if result.is_empty() {
        return context.delete(&target).map(drop);
    }
    replace(context, &target, &result.into(), None)
}

fn bit_offset(text: &[u8]) -> Outcome<usize> {
    let offset = count_from(0, text, BAD_OFFSET)?;
    if offset < MAX_BITS { Ok(offset) } else { Err(BAD_OFFSET) }
}

fn bit_at(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte << (offset % 8) >= 0x80)
}

/// How many bits the unit of a range has.
fn unit_bits(option: Option<&Bytes>) -> Outcome<usize> {
    match option.map(|option| keyword(option)).as_deref() {
        None | Some(b"BYTE") => Ok(8),
        Some(b"BIT") => Ok(1),
        _ => Err(SYNTAX_ERROR),
    }
}

/// The bytes that hold `bits`, with their indexes. Each is XORed with `inversion`, and its other bits are cleared.
fn masked_bytes(
    bytes: &[u8],
    bits: Range<usize>,
    inversion: u8,
) -> impl Iterator<Item = (usize, u8)> {
    (bits.start / 8..bits.end.div_ceil(8)).map(move |index| {
        let leading = bits.start.saturating_sub(index * 8);
        let trailing = (index * 8 + 8).saturating_sub(bits.end);
        (index, (bytes[index] ^ inversion) & (u8::MAX >> leading) & (u8::MAX << trailing))
    })
}

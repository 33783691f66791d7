//! `struct`: packs numbers and strings by a format, with the sizes of a 64-bit machine.

use crate::budget::Buffer;
use crate::error::{Error, Result};
use crate::number;
use crate::resp::until_nul;
use crate::vm::{Native, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[("pack", pack), ("unpack", unpack), ("size", size)];

const MAX_INTEGER_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Double,
    Padding,
    /// A size of 0 means the whole string when packing, and the number before it when unpacking.
    Characters,
    ZeroTerminated,
}

struct Field {
    kind: Kind,
    size: usize,
    /// The bytes that align the field.
    gap: usize,
}

struct Format<'f> {
    rest: &'f [u8],
    is_big_endian: bool,
    max_alignment: usize,
}

impl<'f> Format<'f> {
    fn new(text: &'f [u8]) -> Self {
        Self { rest: until_nul(text), is_big_endian: false, max_alignment: 1 }
    }

    /// Reads the field that follows `offset` bytes of data.
    fn next_field(&mut self, offset: usize) -> Result<Option<Field>> {
        while let Some(&option) = self.rest.split_off_first() {
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Double, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number()?.unwrap_or(1)),
                b's' => (Kind::ZeroTerminated, 0),
                _ => {
                    self.apply_setting(option)?;
                    continue;
                }
            };
            let alignment =
                if kind == Kind::Characters { 1 } else { size.clamp(1, self.max_alignment) };
            let gap = (alignment - (offset & (alignment - 1))) & (alignment - 1);
            return Ok(Some(Field { kind, size, gap }));
        }
        Ok(None)
    }

    fn apply_setting(&mut self, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'>' => self.is_big_endian = true,
            b'<' => self.is_big_endian = false,
            b'!' => {
                self.max_alignment = self.number()?.unwrap_or(8);
                if !self.max_alignment.is_power_of_two() {
                    return Err(Error::message(format!(
                        "alignment {} is not a power of 2",
                        self.max_alignment
                    )));
                }
            }
            _ => {
                return Err(Error::argument(
                    1,
                    format!("invalid format option '{}'", char::from(option)),
                ));
            }
        }
        Ok(())
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.number()?.unwrap_or(4) {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(Error::message(format!(
                "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
        }
    }

    fn number(&mut self) -> Result<Option<usize>> {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if length == 0 {
            return Ok(None);
        }
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        let number: i32 = String::from_utf8_lossy(digits)
            .parse()
            .map_err(|_| Error::message("integral size overflow"))?;
        Ok(Some(number as usize))
    }

    /// Converts between little-endian and the format's order.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(stack: &mut Stack) -> Result<usize> {
    let mut format = Format::new(stack.bytes_argument(1)?);
    let mut output = Buffer::new(stack.budget());
    let mut position = 1;
    while let Some(field) = format.next_field(output.len())? {
        output.append_zeros(field.gap)?;
        if field.kind == Kind::Padding {
            output.append_zeros(1)?;
            continue;
        }
        position += 1;
        if matches!(field.kind, Kind::Characters | Kind::ZeroTerminated) {
            let text = stack.bytes_argument(position)?;
            let length = if field.size == 0 { text.len() } else { field.size };
            output.append(
                text.get(..length)
                    .ok_or_else(|| Error::argument(position + 1, "string too short"))?,
            )?;
            output.append_zeros((field.kind == Kind::ZeroTerminated).into())?;
            continue;
        }
        let mut bytes = [0; MAX_INTEGER_BYTES];
        bytes[..8]
            .copy_from_slice(&to_bits(field.kind, stack.number_argument(position)?).to_le_bytes());
        format.reorder(&mut bytes[..field.size]);
        output.append(&bytes[..field.size])?;
    }
    stack.string(&output)?;
    Ok(1)
}

fn to_bits(kind: Kind, value: f64) -> u64 {
    match kind {
        Kind::Float => (value as f32).to_bits().into(),
        Kind::Double => value.to_bits(),
        _ if value < 0.0 => number::truncate(value) as u64,
        _ => value as u64,
    }
}

fn from_bits(field: &Field, bits: u64) -> f64 {
    match field.kind {
        Kind::Float => f32::from_bits(bits as u32).into(),
        Kind::Double => f64::from_bits(bits),
        Kind::Signed => {
            let unused_bits = 64 - 8 * field.size.clamp(1, 8);
            ((bits << unused_bits) as i64 >> unused_bits) as f64
        }
        _ => bits as f64,
    }
}

fn unpack(stack: &mut Stack) -> Result<usize> {
    let mut format = Format::new(stack.bytes_argument(1)?);
    let data = stack.bytes_argument(2)?;
    let start = stack.optional_integer_argument(3)?.unwrap_or(1);
    if start == 0 {
        return Err(Error::argument(3, "offset must be 1 or greater"));
    }
    let too_short = || Error::argument(2, "data string too short");
    let mut offset = usize::try_from(start).map_err(|_| too_short())? - 1;
    if offset > data.len() {
        return Err(too_short());
    }
    let mut values = Vec::new();
    while let Some(field) = format.next_field(offset)? {
        if values.len() == Stack::SLOTS {
            return Err(Error::message("stack overflow (too many results)"));
        }
        offset += field.gap;
        let rest = data.get(offset..).ok_or_else(too_short)?;
        let size = match field.kind {
            Kind::Characters if field.size == 0 => {
                let previous = values.pop().and_then(|value| stack.coerce_to_number(value));
                let size =
                    previous.ok_or_else(|| Error::message("format 'c0' needs a previous size"))?;
                usize::try_from(number::truncate(size)).map_err(|_| too_short())?
            }
            Kind::ZeroTerminated => {
                1 + memchr::memchr(0, rest)
                    .ok_or_else(|| Error::message("unfinished string in data"))?
            }
            _ => field.size,
        };
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        offset += size;
        match field.kind {
            Kind::Padding => {}
            Kind::Characters => values.push(stack.string(bytes)?),
            Kind::ZeroTerminated => values.push(stack.string(&bytes[..size - 1])?),
            _ => {
                let mut ordered = [0; MAX_INTEGER_BYTES];
                ordered[..size].copy_from_slice(bytes);
                format.reorder(&mut ordered[..size]);
                let bits = u64::from_le_bytes(std::array::from_fn(|index| ordered[index]));
                values.push(Value::Number(from_bits(&field, bits)));
            }
        }
    }
    values.push(Value::Number((offset + 1) as f64));
    stack.results(&values)
}

fn size(stack: &mut Stack) -> Result<usize> {
    let mut format = Format::new(stack.bytes_argument(1)?);
    let mut total = 0;
    while let Some(field) = format.next_field(total)? {
        match field.kind {
            Kind::ZeroTerminated => return Err(Error::argument(1, "option 's' has no fixed size")),
            Kind::Characters if field.size == 0 => {
                return Err(Error::argument(1, "option 'c0' has no fixed size"));
            }
            _ => total += field.gap + field.size,
        }
    }
    stack.results(&[Value::Number(total as f64)])
}

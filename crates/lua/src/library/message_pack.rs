//! `cmsgpack`: MessagePack, without binary strings and extensions.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use crate::budget::Buffer;
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::number;
use crate::run_state::MAX_DEPTH;
use crate::vm::{Native, Stack, Table, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("pack", pack),
    ("unpack", |stack| unpack_from(stack, 0, 0)),
    ("unpack_one", |stack| unpack_from(stack, stack.optional_integer_argument(2)?.unwrap_or(0), 1)),
    ("unpack_limit", |stack| {
        unpack_from(
            stack,
            stack.optional_integer_argument(3)?.unwrap_or(0),
            stack.integer_argument(2)?,
        )
    }),
];

/// Redis packs a table that is nested deeper as nil.
const MAX_PACKED_DEPTH: usize = 16;

fn pack(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() == 0 {
        return Err(Error::argument(0, "MessagePack pack needs input."));
    }
    let mut packer = Packer { output: Buffer::new(stack.budget()), scratch: ByteBuf::new() };
    for position in 1..=stack.argument_count() {
        packer.value(stack, stack.argument(position), 0)?;
    }
    stack.string(&packer.output)?;
    Ok(1)
}

struct Packer<'a> {
    output: Buffer<'a>,
    scratch: ByteBuf,
}

impl Packer<'_> {
    fn value(&mut self, stack: &mut Stack, value: Value, depth: usize) -> Result<()> {
        match value {
            Value::Boolean(value) => self.write(|bytes| encode::write_bool(bytes, value)),
            Value::Number(value) => match number::exact_integer(value) {
                Some(integer) => self.write(|bytes| encode::write_sint(bytes, integer)),
                None if f64::from(value as f32) == value => {
                    self.write(|bytes| encode::write_f32(bytes, value as f32))
                }
                None => self.write(|bytes| encode::write_f64(bytes, value)),
            },
            Value::String(text, _) => {
                self.write(|bytes| encode::write_str_len(bytes, text.len() as u32))?;
                self.output.append(text)
            }
            Value::Table(table) if depth < MAX_PACKED_DEPTH => self.table(stack, table, depth + 1),
            _ => self.write(encode::write_nil),
        }
    }

    fn table(&mut self, stack: &mut Stack, table: Table, depth: usize) -> Result<()> {
        let keys = Keys::of(stack, table)?;
        if keys.highest_index != Some(keys.count) {
            self.write(|bytes| encode::write_map_len(bytes, keys.count as u32))?;
            return stack.for_each(table, |stack, key, value| {
                self.value(stack, key, depth)?;
                self.value(stack, value, depth)
            });
        }
        self.write(|bytes| encode::write_array_len(bytes, keys.count as u32))?;
        stack.for_each_item(table, keys.count, |stack, item| self.value(stack, item, depth))
    }

    fn write<T, E>(
        &mut self,
        encode: impl FnOnce(&mut ByteBuf) -> std::result::Result<T, E>,
    ) -> Result<()> {
        self.scratch.as_mut_vec().clear();
        assert!(encode(&mut self.scratch).is_ok(), "a write to memory succeeds");
        self.output.append(self.scratch.as_slice())
    }
}

/// If both `offset` and `limit` are 0, it returns all values. Otherwise it returns the next offset, or -1 at the end,
/// and then up to `limit` values.
fn unpack_from(stack: &mut Stack, offset: i64, limit: i64) -> Result<usize> {
    let input = stack.bytes_argument(1)?;
    if offset < 0 || limit < 0 {
        let message = format!(
            "Invalid request to unpack with offset of {offset} and limit of {}.",
            input.len()
        );
        return Err(Error::message(message));
    }
    let too_far = || {
        Error::message(format!("Start offset {offset} greater than input length {}.", input.len()))
    };
    let mut unpacker = Unpacker { rest: input.get(offset as usize..).ok_or_else(too_far)? };
    let takes_all = offset == 0 && limit == 0;
    let mut values = Vec::new();
    while !unpacker.rest.is_empty() && (takes_all || values.len() < limit as usize) {
        if values.len() == Stack::SLOTS {
            return Err(Error::message("stack overflow"));
        }
        values.push(unpacker.value(stack, 0)?);
    }
    if !takes_all {
        let next_offset = if unpacker.rest.is_empty() {
            -1.0
        } else {
            (input.len() - unpacker.rest.len()) as f64
        };
        values.insert(0, Value::Number(next_offset));
    }
    stack.results(&values)
}

struct Unpacker<'i> {
    rest: &'i [u8],
}

impl Unpacker<'_> {
    fn value<'a>(&mut self, stack: &mut Stack<'a>, depth: usize) -> Result<Value<'a>> {
        if depth > MAX_DEPTH {
            return Err(Error::message("Too many nested data structures in input."));
        }
        let marker = Marker::from_u8(*self.rest.first().ok_or_else(missing_bytes)?);
        let rest = &mut self.rest;
        match marker {
            Marker::Null => complete(rmp::decode::read_nil(rest)).map(|()| Value::Nil),
            Marker::True | Marker::False => {
                complete(rmp::decode::read_bool(rest)).map(Value::Boolean)
            }
            Marker::F32 => {
                complete(rmp::decode::read_f32(rest)).map(|value| Value::Number(value.into()))
            }
            Marker::F64 => complete(rmp::decode::read_f64(rest)).map(Value::Number),
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
                self.integer()
            }
            Marker::FixNeg(_) | Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
                self.integer()
            }
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let length = complete(rmp::decode::read_str_len(rest))?;
                stack.string(rest.split_off(..length as usize).ok_or_else(missing_bytes)?)
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => self.array(stack, depth + 1),
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => self.map(stack, depth + 1),
            _ => Err(Error::message("Bad data format in input.")),
        }
    }

    fn integer<'a>(&mut self) -> Result<Value<'a>> {
        let integer: i128 = complete(rmp::decode::read_int(&mut self.rest))?;
        Ok(Value::Number(integer as f64))
    }

    fn array<'a>(&mut self, stack: &mut Stack<'a>, depth: usize) -> Result<Value<'a>> {
        let table = stack.new_table()?;
        for index in 1..=complete(rmp::decode::read_array_len(&mut self.rest))? {
            stack.scope(|stack| {
                let item = self.value(stack, depth)?;
                stack.set_item(table, index.into(), item)
            })?;
        }
        Ok(Value::Table(table))
    }

    fn map<'a>(&mut self, stack: &mut Stack<'a>, depth: usize) -> Result<Value<'a>> {
        let table = stack.new_table()?;
        for _ in 0..complete(rmp::decode::read_map_len(&mut self.rest))? {
            stack.scope(|stack| {
                let key = self.value(stack, depth)?;
                let value = self.value(stack, depth)?;
                stack.set(table, key, value)
            })?;
        }
        Ok(Value::Table(table))
    }
}

/// The marker has been checked, so a read fails only at the end of the input.
fn complete<T, E>(read: std::result::Result<T, E>) -> Result<T> {
    read.map_err(|_| missing_bytes())
}

fn missing_bytes() -> Error {
    Error::message("Missing bytes in input.")
}

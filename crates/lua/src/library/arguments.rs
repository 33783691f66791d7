//! Checks a function's arguments, with Lua's conversions and messages. Positions start at 1.

use crate::error::{Error, Result};
use crate::number;
use crate::vm::{Stack, Table, Value};

impl<'a> Stack<'a> {
    pub fn any_argument(&self, position: usize) -> Result<Value<'a>> {
        if position > self.argument_count() {
            return Err(Error::argument(position, "value expected"));
        }
        Ok(self.argument(position))
    }

    pub fn bytes_argument(&mut self, position: usize) -> Result<&'a [u8]> {
        self.coerce_to_bytes(self.argument(position))?
            .ok_or_else(|| self.wrong_type(position, "string"))
    }

    pub fn number_argument(&self, position: usize) -> Result<f64> {
        let value = self.argument(position);
        self.budget().spend(value.as_bytes().map_or(0, <[u8]>::len))?;
        self.coerce_to_number(value).ok_or_else(|| self.wrong_type(position, "number"))
    }

    pub fn integer_argument(&self, position: usize) -> Result<i64> {
        self.number_argument(position).map(number::truncate)
    }

    pub fn optional_integer_argument(&self, position: usize) -> Result<Option<i64>> {
        if self.argument(position).is_nil() {
            Ok(None)
        } else {
            self.integer_argument(position).map(Some)
        }
    }

    pub fn table_argument(&self, position: usize) -> Result<Table<'a>> {
        match self.argument(position) {
            Value::Table(table) => Ok(table),
            _ => Err(self.wrong_type(position, "table")),
        }
    }

    pub fn function_argument(&self, position: usize) -> Result<Value<'a>> {
        match self.argument(position) {
            function @ Value::Function(_) => Ok(function),
            _ => Err(self.wrong_type(position, "function")),
        }
    }

    fn wrong_type(&self, position: usize, expected: &str) -> Error {
        let found = self.any_argument(position).map_or("no value", Value::type_name);
        Error::argument(position, format!("{expected} expected, got {found}"))
    }
}

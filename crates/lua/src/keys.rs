//! Tells arrays from other tables.

use crate::error::Result;
use crate::number;
use crate::vm::{Stack, Table, Value};

pub struct Keys {
    pub count: i64,
    /// It is 0 for an empty table, and `None` if any key is not a positive integer.
    pub highest_index: Option<i64>,
}

impl Keys {
    pub fn of(stack: &mut Stack, table: Table) -> Result<Self> {
        let mut keys = Self { count: 0, highest_index: Some(0) };
        stack.for_each(table, |_, key, _| {
            let index = match key {
                Value::Number(key) if key >= 1.0 => number::exact_integer(key),
                _ => None,
            };
            keys.count += 1;
            keys.highest_index =
                keys.highest_index.zip(index).map(|(highest, index)| highest.max(index));
            Ok(())
        })?;
        Ok(keys)
    }
}

//! Lua's values, as Rust sees them.

use std::ffi::c_int;
use std::marker::PhantomData;

/// A position on the stack, which keeps its value alive during `'a`.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub(super) index: c_int,
    pub(super) scope: PhantomData<&'a ()>,
}

#[derive(Clone, Copy)]
pub struct Table<'a>(pub(super) Slot<'a>);

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Nil,
    /// `cjson.null`.
    Null,
    Boolean(bool),
    Number(f64),
    String(&'a [u8], Slot<'a>),
    Table(Table<'a>),
    Function(Slot<'a>),
    Thread(Slot<'a>),
}

impl<'a> Value<'a> {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Null => "userdata",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(..) => "string",
            Self::Table(_) => "table",
            Self::Function(_) => "function",
            Self::Thread(_) => "thread",
        }
    }

    pub fn is_nil(self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn is_truthy(self) -> bool {
        !matches!(self, Self::Nil | Self::Boolean(false))
    }

    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::String(bytes, _) => Some(bytes),
            _ => None,
        }
    }
}

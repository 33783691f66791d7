//! Takes the key and the value from the fields of a JSON object. Numbers are never parsed, so none
//! is rounded.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::json::compact;
use crate::format::reader::Fields;
use crate::format::record::Record;

const LONE_SURROGATE: &str =
    "a string holds half of a surrogate pair, which is no text; correct it";

/// `object` must be valid JSON.
pub fn record_of(object: &str, fields: &Fields) -> Result<Record, String> {
    let key = key_of(field(object, &fields.key, "--key-field")?, &fields.key)?;
    let value = match &fields.value {
        Some(name) => text_of(field(object, name, "--value-field")?)?,
        None => compact(object),
    };
    Record::new(key, value)
}

fn key_of(json: &str, name: &str) -> Result<String, String> {
    let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    match json {
        "null" | "\"\"" => Err(format!("its key field {name:?} is empty or null; fill it in")),
        _ if is_number || json.starts_with('"') => text_of(json),
        _ => Err(format!("its key field {name:?} is not a string or a number; choose another")),
    }
}

/// The text of a string, or the JSON of anything else.
fn text_of(json: &str) -> Result<String, String> {
    if !json.starts_with('"') {
        return Ok(compact(json));
    }
    serde_json::from_str(json).map_err(|_| LONE_SURROGATE.into())
}

/// The JSON of the field `name`, which the user gave with `option`.
fn field<'a>(object: &'a str, name: &str, option: &str) -> Result<&'a str, String> {
    let search = serde_json::Deserializer::from_str(object).deserialize_map(FieldSearch { name });
    match search.map_err(|_| LONE_SURROGATE)? {
        Found::Once(json) => Ok(json),
        Found::Repeatedly => Err(format!("it has the field {name:?} more than once; keep one")),
        Found::Nowhere => Err(format!(
            "it has no field {name:?} at its top level; add the field, or check {option}"
        )),
    }
}

struct FieldSearch<'a> {
    name: &'a str,
}

enum Found<'a> {
    Nowhere,
    Once(&'a str),
    Repeatedly,
}

impl<'de> Visitor<'de> for FieldSearch<'_> {
    type Value = Found<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = Found::Nowhere;
        while let Some((name, json)) = object.next_entry::<String, &RawValue>()? {
            if name == self.name {
                found = match found {
                    Found::Nowhere => Found::Once(json.get()),
                    _ => Found::Repeatedly,
                };
            }
        }
        Ok(found)
    }
}

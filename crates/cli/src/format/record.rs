//! The entry that `import` reads, and its form as a line of JSON. Messages never quote the line, which
//! may hold secrets.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use sealstone::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::error::Category;

use super::json::for_each_field;
use super::time;

/// The name of the field or column that holds an entry's deadline.
pub const DEADLINE_FIELD: &str = "expires_at";

const FIELDS: [&str; 5] = ["key", "key_base64", "value", "value_base64", DEADLINE_FIELD];
const SHAPE: &str = r#"each line must be one object such as {"key":"a","value":"1"}"#;

/// One entry, on its way from a file of any format to the store.
#[derive(Debug, PartialEq)]
pub struct Record {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub deadline: Option<SystemTime>,
}

impl Record {
    /// Refuses a key or a value that is too large.
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Result<Self, String> {
        let record = Self { key: key.into(), value: value.into(), deadline: None };
        check_size(&record.key, &record.value)?;
        Ok(record)
    }

    /// Gives it the deadline in `text`, if there is one.
    pub fn with_deadline(self, text: Option<&str>) -> Result<Self, String> {
        let deadline = text.map(time::parse).transpose();
        let deadline =
            deadline.map_err(|advice| format!("{DEADLINE_FIELD} is no deadline; {advice}"))?;
        Ok(Self { deadline, ..self })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
}

pub fn write(
    out: &mut impl Write,
    key: &[u8],
    value: &[u8],
    deadline: Option<SystemTime>,
) -> io::Result<()> {
    let (key, key_base64) = encode_field(key);
    let (value, value_base64) = encode_field(value);
    let expires_at = deadline.map(time::to_text);
    super::json::write_line(out, &Line { key, key_base64, value, value_base64, expires_at })
}

/// Returns the bytes as text if they are UTF-8, and otherwise as base64.
fn encode_field(bytes: &[u8]) -> (Option<Cow<'_, str>>, Option<String>) {
    match str::from_utf8(bytes) {
        Ok(text) => (Some(text.into()), None),
        Err(_) => (None, Some(STANDARD.encode(bytes))),
    }
}

/// The entry of a trimmed line, or what is wrong with it.
pub fn parse(line: &str) -> Result<Record, String> {
    if line.starts_with('[') {
        return Err(format!("it begins a JSON array, but {SHAPE}; `jq -c '.[]'` converts one"));
    }
    if !line.starts_with('{') {
        return Err(format!(
            "it is not a JSON object; {SHAPE}, unless you pass --format csv or tsv"
        ));
    }

    let fields: Line = serde_json::from_str(line).map_err(|error| describe(line, &error))?;
    let key = decode_field("key", fields.key, fields.key_base64)?;
    let value = decode_field("value", fields.value, fields.value_base64)?;
    Record::new(key, value)?.with_deadline(fields.expires_at.as_deref())
}

fn describe(line: &str, error: &serde_json::Error) -> String {
    // The library's own message would quote the field.
    if error.classify() != Category::Data {
        return describe_syntax(error);
    }

    let mut seen = Vec::new();
    let mut problem = None;
    let outcome = for_each_field(line, |name, json| {
        if problem.is_none() {
            problem = check_field(name, json, &mut seen).err();
        }
    });
    problem.unwrap_or_else(|| describe_syntax(outcome.as_ref().err().unwrap_or(error)))
}

fn describe_syntax(error: &serde_json::Error) -> String {
    let column = error.column();
    match error.classify() {
        Category::Eof => format!("the object does not end on this line; {SHAPE}"),
        Category::Data => format!("it is no entry; {SHAPE}"),
        Category::Syntax | Category::Io => {
            let cause = super::json::syntax_problem(error);
            format!("it is not valid JSON at column {column} ({cause}); {SHAPE}")
        }
    }
}

/// `seen` has the names of the fields before this one. An unknown name may be data, so is not shown.
fn check_field(name: &str, json: &str, seen: &mut Vec<String>) -> Result<(), String> {
    if !FIELDS.contains(&name) {
        return Err(format!(
            "its field number {} is unknown; use only {}, or pass --key-field for other records",
            seen.len() + 1,
            FIELDS.join(", ")
        ));
    }
    if seen.iter().any(|earlier| earlier == name) {
        return Err(format!("it has {name} more than once; keep one"));
    }
    seen.push(name.into());

    let advice = match name {
        _ if json.starts_with('"') || json == "null" => return Ok(()),
        DEADLINE_FIELD => time::ADVICE,
        "key" | "value" => "put it in quotes, or pass --key-field key --value-field value",
        _ => "put it in quotes",
    };
    Err(format!("{name} is not a string; {advice}"))
}

/// Refuses a key or a value that is too large for any store, before a store is opened.
pub fn check_size(key: &[u8], value: &[u8]) -> Result<(), String> {
    check_limit("key", key.len(), MAX_KEY_BYTES, "shorten or hash it")?;
    check_limit("value", value.len(), MAX_VALUE_BYTES, "split it over several keys")
}

fn check_limit(what: &str, bytes: usize, limit: usize, advice: &str) -> Result<(), String> {
    if bytes > limit {
        return Err(format!("a {what} of {bytes} bytes is over the limit of {limit}; {advice}"));
    }
    Ok(())
}

/// The bytes of the field `name`, which is given either as text or as base64.
pub fn decode_field(
    name: &str,
    text: Option<Cow<str>>,
    base64: Option<String>,
) -> Result<Vec<u8>, String> {
    match (text, base64) {
        (Some(text), None) => Ok(text.into_owned().into()),
        (None, Some(mut base64)) => {
            // The base64 command wraps its output.
            base64.retain(|character| !character.is_ascii_whitespace());
            let decoded = STANDARD_PAD_INDIFFERENT.decode(base64);
            decoded
                .map_err(|_| format!("{name}_base64 is not base64; use the alphabet with + and /"))
        }
        (None, None) => Err(format!("it has no {name}; add {name} or {name}_base64")),
        (Some(_), Some(_)) => Err(format!("it has both {name} and {name}_base64; keep one")),
    }
}

//! Takes the key and the value from the fields of a JSON object. Numbers are never parsed, so none
//! is rounded.

use crate::format::json::{compact, for_each_field};
use crate::format::reader::Fields;
use crate::format::record::{DEADLINE_FIELD, Record};

const LONE_SURROGATE: &str =
    "a string holds half of a surrogate pair, which is no text; correct it";

/// `object` must be valid JSON.
pub fn record_of(object: &str, fields: &Fields) -> Result<Record, String> {
    let key = key_of(field(object, &fields.key, "--key-field")?, &fields.key)?;
    let value = match &fields.value {
        Some(name) => text_of(field(object, name, "--value-field")?)?,
        None => compact(object),
    };
    let record = Record::new(key, value)?;
    if !fields.are_an_exports() {
        return Ok(record);
    }

    let deadline = find(object, DEADLINE_FIELD)?.filter(|json| *json != "null");
    record.with_deadline(deadline.map(text_of).transpose()?.as_deref())
}

pub fn has_deadline(object: &str) -> bool {
    has_field(object, |name, json| name == DEADLINE_FIELD && json != "null")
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
    find(object, name)?.ok_or_else(|| {
        let advice = if name.contains(',') {
            format!("{option} takes just one field")
        } else if has_field(object, |_, json| is_array_of_objects(json)) {
            format!(
                "if it wraps the records, take them out with `jq .NAME`, since they must be a \
                 top-level array; otherwise check {option}"
            )
        } else {
            format!("add the field, or check {option}")
        };
        format!("it has no field {name:?} at its top level; {advice}")
    })
}

fn find<'a>(object: &'a str, wanted: &str) -> Result<Option<&'a str>, String> {
    let mut found = None;
    let mut is_repeated = false;
    let outcome = for_each_field(object, |name, json| {
        if name == wanted {
            is_repeated |= found.replace(json).is_some();
        }
    });
    outcome.map_err(|_| LONE_SURROGATE)?;
    if is_repeated {
        return Err(format!("it has the field {wanted:?} more than once; keep one"));
    }
    Ok(found)
}

fn has_field(object: &str, is_wanted: impl Fn(&str, &str) -> bool) -> bool {
    let mut is_found = false;
    for_each_field(object, |name, json| is_found |= is_wanted(name, json)).is_ok() && is_found
}

fn is_array_of_objects(json: &str) -> bool {
    json.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'))
}

//! Makes a record of each JSON object in a file.

use super::fields::record_of;
use super::objects::Objects;
use crate::format::reader::{Fault, Fields, Place, RecordReader};
use crate::format::record::{self, Record};
use crate::format::text::{Text, validated};

pub struct JsonReader<'a> {
    objects: Objects<'a>,
    /// `None` if the objects are those that `export` writes.
    fields: Option<Fields>,
}

impl<'a> JsonReader<'a> {
    pub fn new(text: Text<'a>, fields: Option<Fields>) -> Self {
        Self { objects: Objects::new(validated(text)), fields }
    }
}

impl RecordReader for JsonReader<'_> {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        let Some((place, object)) = self.objects.next()? else { return Ok(None) };
        let record = match &self.fields {
            Some(fields) => record_of(object.get(), fields),
            None => record::parse(object.get()),
        };
        Ok(Some((place, record.map_err(|problem| place.fault(problem))?)))
    }
}

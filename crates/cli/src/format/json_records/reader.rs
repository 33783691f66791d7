//! Makes a record of each JSON object in a file.

use super::fields::{has_deadline, record_of};
use super::objects::Objects;
use crate::format::reader::{Fault, Fields, Place, RecordReader, ignored_deadline};
use crate::format::record::{self, Record};
use crate::format::text::{Text, validated};

pub struct JsonReader<'a> {
    objects: Objects<'a>,
    /// `None` if the objects are those that `export` writes.
    fields: Option<Fields>,
    first_ignored_deadline: Option<Place>,
}

impl<'a> JsonReader<'a> {
    pub fn new(text: Text<'a>, fields: Option<Fields>) -> Self {
        Self { objects: Objects::new(validated(text)), fields, first_ignored_deadline: None }
    }
}

impl RecordReader for JsonReader<'_> {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        let Some((place, object)) = self.objects.next()? else { return Ok(None) };
        let record = match &self.fields {
            Some(fields) => record_of(object.get(), fields),
            None => record::parse(object.get()),
        };
        let record = record.map_err(|problem| place.fault(problem))?;

        if self.first_ignored_deadline.is_none()
            && self.fields.as_ref().is_some_and(|fields| !fields.are_an_exports())
            && has_deadline(object.get())
        {
            self.first_ignored_deadline = Some(place);
        }
        Ok(Some((place, record)))
    }

    fn remarks(&self) -> Vec<String> {
        Vec::from_iter(self.first_ignored_deadline.map(ignored_deadline))
    }
}

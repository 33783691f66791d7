//! Copies a stream into the partial key, with its consumer groups and their pending entries.

use std::collections::HashMap;

use super::source::{PageSize, Source, array, bytes, slices, strings, tuple};
use super::stop::{Stop, unexpected_reply};
use super::target::{PARTIAL_KEY, Target};
use crate::failure::Failure;
use crate::redis::Reply;

/// No range can begin after it.
const HIGHEST_ID: &[u8] = b"18446744073709551615-18446744073709551615";

pub struct StreamCopy<'a, 'b> {
    pub key: &'a [u8],
    pub source: &'a mut Source,
    pub target: &'a mut Target<'b>,
}

/// The named fields of a reply to `XINFO`.
struct Info(HashMap<Vec<u8>, Reply>);

impl StreamCopy<'_, '_> {
    /// Returns how many pending entries were dropped, because the stream no longer has them.
    pub fn run(&mut self) -> Result<u64, Stop> {
        // No other command creates a stream without adding to it.
        self.target.call(&[b"XGROUP", b"CREATE", PARTIAL_KEY, b"new", b"0", b"MKSTREAM"])?;
        self.target.call(&[b"XGROUP", b"DESTROY", PARTIAL_KEY, b"new"])?;
        self.copy_entries()?;
        self.copy_counters()?;

        let mut dropped = 0;
        for group in array(self.source.read(&[b"XINFO", b"GROUPS", self.key])?)? {
            let name = self.copy_group(Info::parse(group)?)?;
            dropped += self.copy_pending_entries(&name)?;
        }
        Ok(dropped)
    }

    fn copy_entries(&mut self) -> Result<(), Stop> {
        let mut next_start = Some(b"-".to_vec());
        let mut size = PageSize::FIRST;
        while let Some(start) = next_start.take() {
            let command = [b"XRANGE", self.key, &start, b"+", b"COUNT", &size.digits()];
            let mut page_bytes = 0;
            for entry in array(self.source.read(&command)?)? {
                let [id, fields] = tuple(entry)?;
                let id = bytes(id)?;
                let fields = strings(fields)?;
                self.target.call(&[&[b"XADD", PARTIAL_KEY, &id], &*slices(&fields)].concat())?;
                page_bytes += fields.iter().map(Vec::len).sum::<usize>();
                next_start = start_after(&id);
            }
            size = size.after(page_bytes);
        }
        Ok(())
    }

    fn copy_counters(&mut self) -> Result<(), Stop> {
        let mut info = Info::parse(self.source.read(&[b"XINFO", b"STREAM", self.key])?)?;
        let last_id = info.required("last-generated-id")?;
        let added = info.as_option("entries-added", "ENTRIESADDED")?;
        let deleted = info.as_option("max-deleted-entry-id", "MAXDELETEDID")?;
        let command = [b"XSETID", PARTIAL_KEY, &last_id];
        self.target.call(&[&command[..], &slices(&added), &slices(&deleted)].concat())?;
        Ok(())
    }

    /// Creates the group with its consumers, and returns its name.
    fn copy_group(&mut self, mut group: Info) -> Result<Vec<u8>, Stop> {
        let name = group.required("name")?;
        let last_id = group.required("last-delivered-id")?;
        let read = group.as_option("entries-read", "ENTRIESREAD")?;
        let command = [&b"XGROUP"[..], b"CREATE", PARTIAL_KEY, &name, &last_id];
        self.target.call(&[&command[..], &slices(&read)].concat())?;

        for consumer in array(self.source.read(&[b"XINFO", b"CONSUMERS", self.key, &name])?)? {
            let consumer = Info::parse(consumer)?.required("name")?;
            self.target.call(&[b"XGROUP", b"CREATECONSUMER", PARTIAL_KEY, &name, &consumer])?;
        }
        Ok(name)
    }

    /// Returns how many were dropped.
    fn copy_pending_entries(&mut self, group: &[u8]) -> Result<u64, Stop> {
        let mut dropped = 0;
        let mut next_start = Some(b"-".to_vec());
        while let Some(start) = next_start.take() {
            let command = [b"XPENDING", self.key, group, &start, b"+", b"1000"];
            for entry in array(self.source.read(&command)?)? {
                let [id, consumer, idle_ms, deliveries] = tuple(entry)?.map(bytes);
                let id = id?;
                let consumer = consumer?;
                let claim = [b"XCLAIM", PARTIAL_KEY, group, &consumer, b"0", &id];
                let options =
                    [&b"IDLE"[..], &idle_ms?, b"RETRYCOUNT", &deliveries?, b"FORCE", b"JUSTID"];
                let claimed_ids = self.target.call(&[claim, options].concat())?;
                dropped += u64::from(claimed_ids == b"*0\r\n");
                next_start = start_after(&id);
            }
        }
        Ok(dropped)
    }
}

fn start_after(id: &[u8]) -> Option<Vec<u8>> {
    (id != HIGHEST_ID).then(|| [b"(", id].concat())
}

impl Info {
    fn parse(reply: Reply) -> Result<Self, Failure> {
        let mut fields = HashMap::new();
        let mut items = array(reply)?.into_iter();
        while let (Some(name), Some(value)) = (items.next(), items.next()) {
            fields.insert(bytes(name)?, value);
        }
        Ok(Self(fields))
    }

    fn required(&mut self, name: &str) -> Result<Vec<u8>, Failure> {
        bytes(self.0.remove(name.as_bytes()).ok_or_else(unexpected_reply)?)
    }

    /// `option` and the field's value, or nothing if the server does not know that value.
    fn as_option(&mut self, name: &str, option: &str) -> Result<Vec<Vec<u8>>, Failure> {
        match self.0.remove(name.as_bytes()) {
            None | Some(Reply::Null) => Ok(Vec::new()),
            Some(value) => Ok(vec![option.into(), bytes(value)?]),
        }
    }
}

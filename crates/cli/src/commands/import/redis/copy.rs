//! Walks through a database, and copies each key by the way that suits its type and size.

use std::sync::atomic::Ordering::Relaxed;

use sealstone::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

use super::collections::{Collection, Position};
use super::report::{Counts, print_left_out};
use super::source::{Source, bytes, number, push_reading, slices, strings, tuple};
use super::stop::Stop;
use super::streams::StreamCopy;
use super::survey::Database;
use super::target::{PARTIAL_KEY, Target};
use crate::failure::Failure;
use crate::redis::{Reply, Request};

/// The server buffers the first page of this many keys at once.
const KEYS_IN_A_PIPELINE: &[u8] = b"256";
const SMALL_STRING_BYTES: usize = 64 << 10;
const ATTEMPTS: usize = 3;

pub struct DatabaseCopy<'a, 'b> {
    pub database: &'a Database,
    pub source: &'a mut Source,
    pub target: &'a mut Target<'b>,
    pub counts: &'a Counts,
}

#[derive(Clone, Copy)]
enum Kind {
    String,
    Collection(Collection),
    Stream,
}

impl DatabaseCopy<'_, '_> {
    pub fn run(&mut self) -> Result<(), Failure> {
        self.source.call(&[b"SELECT", self.database.number.to_string().as_bytes()])?;
        self.target.database = self.database.number;

        let mut cursor = b"0".to_vec();
        loop {
            let [next, keys] =
                tuple(self.source.call(&[b"SCAN", &cursor, b"COUNT", KEYS_IN_A_PIPELINE])?)?;
            let keys = strings(keys)?;
            for key in self.copy_small_keys(&keys)? {
                let outcome = self.copy_with_retries(key);
                self.record(key, outcome)?;
            }
            cursor = bytes(next)?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }

    /// Copies the keys that one command reads whole, in two round trips. Returns the others.
    fn copy_small_keys<'k>(&mut self, keys: &'k [Vec<u8>]) -> Result<Vec<&'k [u8]>, Failure> {
        let mut types = Request::default();
        for key in keys {
            types.push(&[b"TYPE", key]);
        }

        let mut others = Vec::new();
        let mut asked = Vec::new();
        let mut first_pages = Request::default();
        self.source.client.send(&types)?;
        for key in keys {
            let kind = kind_of(key, self.source.receive()?).ok();
            match kind.and_then(|kind| Some((kind, self.first_page_command(key, kind)?))) {
                Some((kind, command)) => {
                    push_reading(&mut first_pages, key, &slices(&command));
                    asked.push((key, kind));
                }
                None => others.push(&**key),
            }
        }

        self.source.client.send(&first_pages)?;
        for (key, kind) in asked {
            match self.copy_first_page(key, kind) {
                Ok(Extent::Whole) => self.record(key, Ok(()))?,
                Ok(Extent::Part) | Err(Stop::Changed) => others.push(key),
                Err(stop) => self.record(key, Err(stop))?,
            }
        }
        Ok(others)
    }

    /// `None` if the key takes several commands, however small it is.
    fn first_page_command(&self, key: &[u8], kind: Kind) -> Option<Vec<Vec<u8>>> {
        match kind {
            Kind::String => {
                let last = SMALL_STRING_BYTES.to_string();
                Some(vec!["GETRANGE".into(), key.into(), "0".into(), last.into()])
            }
            Kind::Collection(collection) if !self.may_have_field_deadlines(collection) => {
                Some(collection.command(key, Position::START))
            }
            _ => None,
        }
    }

    /// Receives the first page, and stores it if it is the whole key.
    fn copy_first_page(&mut self, key: &[u8], kind: Kind) -> Result<Extent, Stop> {
        let reading = self.source.receive_reading()?;
        if let Kind::Collection(collection) = kind {
            let page = collection.parse(reading.reply, Position::START)?;
            if page.next.is_some() {
                return Ok(Extent::Part);
            }
            collection.write(page, self.target)?;
            self.target.publish(key, reading.deadline_ms)?;
        } else {
            let value = bytes(reading.reply)?;
            if value.len() > SMALL_STRING_BYTES {
                return Ok(Extent::Part);
            }
            self.target.set(key, &value, reading.deadline_ms)?;
        }
        Ok(Extent::Whole)
    }

    fn copy_with_retries(&mut self, key: &[u8]) -> Result<(), Stop> {
        for _ in 1..ATTEMPTS {
            match self.copy_alone(key) {
                Err(Stop::Changed) => self.target.discard_partial_key()?,
                outcome => return outcome,
            }
        }
        self.copy_alone(key)
    }

    fn copy_alone(&mut self, key: &[u8]) -> Result<(), Stop> {
        let outcome = match kind_of(key, self.source.call(&[b"TYPE", key])?)? {
            Kind::String => return self.copy_string(key),
            Kind::Collection(collection) => self.copy_collection(key, collection),
            Kind::Stream => self.copy_stream(key),
        };
        if matches!(outcome, Err(Stop::Changed | Stop::LeftOut(_))) {
            self.source.call(&[b"UNWATCH"])?;
        }
        outcome
    }

    fn copy_string(&mut self, key: &[u8]) -> Result<(), Stop> {
        if number::<usize>(self.source.read(&[b"STRLEN", key])?)? > MAX_VALUE_BYTES {
            return Err(Stop::LeftOut(format!("the value is over {} MiB", MAX_VALUE_BYTES >> 20)));
        }
        let reading = self.source.read_with_deadline(key, &[b"GET", key])?;
        self.target.set(key, &bytes(reading.reply)?, reading.deadline_ms)
    }

    fn copy_collection(&mut self, key: &[u8], collection: Collection) -> Result<(), Stop> {
        self.source.call(&[b"WATCH", key])?;
        let mut next = Some(Position::START);
        while let Some(position) = next {
            let reply = self.source.read(&slices(&collection.command(key, position)))?;
            let page = collection.parse(reply, position)?;
            if self.may_have_field_deadlines(collection) {
                page.check_field_deadlines(key, self.source)?;
            }
            next = page.next;
            collection.write(page, self.target)?;
        }
        self.publish_if_unchanged(key)
    }

    fn copy_stream(&mut self, key: &[u8]) -> Result<(), Stop> {
        self.source.call(&[b"WATCH", key])?;
        let dropped = StreamCopy { key, source: self.source, target: self.target }.run()?;
        self.publish_if_unchanged(key)?;
        self.counts.dropped_pending_entries.fetch_add(dropped, Relaxed);
        Ok(())
    }

    /// The key must be watched.
    fn publish_if_unchanged(&mut self, key: &[u8]) -> Result<(), Stop> {
        let reading = self.source.read_with_deadline(key, &[b"EXISTS", key])?;
        self.target.publish(key, reading.deadline_ms)
    }

    fn may_have_field_deadlines(&self, collection: Collection) -> bool {
        collection == Collection::Hash && self.database.has_field_deadlines
    }

    /// Counts the key, and prints it if it was left out.
    fn record(&mut self, key: &[u8], outcome: Result<(), Stop>) -> Result<(), Failure> {
        let reason = match outcome {
            Ok(()) => {
                self.counts.imported.fetch_add(1, Relaxed);
                return Ok(());
            }
            Err(Stop::Gone) => return self.target.discard_partial_key(),
            Err(Stop::Failed(failure)) => return Err(failure),
            Err(Stop::Changed) => "it kept changing while it was read".into(),
            Err(Stop::LeftOut(reason)) => reason,
        };
        self.target.discard_partial_key()?;
        self.counts.left_out.fetch_add(1, Relaxed);
        print_left_out(self.database.number, key, &reason)
    }
}

/// How much of a key its first page holds.
enum Extent {
    Whole,
    Part,
}

fn kind_of(key: &[u8], reply_to_type: Reply) -> Result<Kind, Stop> {
    if key.len() > MAX_KEY_BYTES {
        return Err(Stop::LeftOut(format!("the key is over {MAX_KEY_BYTES} bytes")));
    }
    if key == PARTIAL_KEY {
        return Err(Stop::LeftOut("the import itself uses this key".into()));
    }
    match &*bytes(reply_to_type)? {
        b"none" => Err(Stop::Gone),
        b"string" => Ok(Kind::String),
        b"hash" => Ok(Kind::Collection(Collection::Hash)),
        b"list" => Ok(Kind::Collection(Collection::List)),
        b"set" => Ok(Kind::Collection(Collection::Set)),
        b"zset" => Ok(Kind::Collection(Collection::SortedSet)),
        b"stream" => Ok(Kind::Stream),
        other => Err(Stop::LeftOut(format!("its type is {}", other.escape_ascii()))),
    }
}

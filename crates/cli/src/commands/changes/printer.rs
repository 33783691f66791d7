//! Prints each commit of a feed as one line of JSON.

use sealstone::{Change, ChangeCursor, ChangeKind, Changes, Commit};
use serde::Serialize;
use serde_json::Value;

use crate::failure::Failure;
use crate::format::json::{byte_fields, write_line};
use crate::format::time;
use crate::output::print;

pub struct Printer {
    changes: Changes,
    has_checkpoints: bool,
    /// The sequence of the last cursor that the reader has.
    printed_sequence: u64,
}

#[derive(Serialize)]
struct CommitLine<'a> {
    cursor: String,
    sequence: u64,
    changes: Vec<ChangeObject<'a>>,
}

#[derive(Serialize)]
struct ChangeObject<'a> {
    op: &'static str,
    keyspace: &'a str,
    /// The key and the value, or the bounds of a range.
    #[serde(flatten)]
    operands: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
}

impl Printer {
    pub fn new(changes: Changes, has_checkpoints: bool) -> Self {
        let printed_sequence = changes.cursor().sequence();
        Self { changes, has_checkpoints, printed_sequence }
    }

    /// Prints every commit that is visible.
    pub fn print_all(&mut self) -> Result<(), Failure> {
        while let Some(commit) = self.next_commit()? {
            self.print_commit(&commit)?;
        }
        self.print_checkpoint()
    }

    /// It does not wait for one. After an error it can be called again.
    pub fn next_commit(&mut self) -> sealstone::Result<Option<Commit>> {
        self.changes.next_ready()
    }

    pub fn print_commit(&mut self, commit: &Commit) -> Result<(), Failure> {
        self.print_line(&commit.cursor(), commit.changes())
    }

    /// Without this, a reader whose filter passes few commits would keep a cursor until it lagged.
    pub fn print_checkpoint(&mut self) -> Result<(), Failure> {
        let cursor = self.changes.cursor();
        if self.has_checkpoints && cursor.sequence() > self.printed_sequence {
            self.print_line(&cursor, &[])?;
        }
        Ok(())
    }

    fn print_line(&mut self, cursor: &ChangeCursor, changes: &[Change]) -> Result<(), Failure> {
        let changes = changes.iter().map(ChangeObject::of).collect();
        let line = CommitLine { cursor: cursor.to_string(), sequence: cursor.sequence(), changes };
        print(|out| write_line(out, &line))?;
        self.printed_sequence = line.sequence;
        Ok(())
    }
}

impl<'a> ChangeObject<'a> {
    fn of(change: &'a Change) -> Self {
        let operands = match &change.kind {
            ChangeKind::Put { key, value, .. } => {
                byte_fields([("key", Some(key)), ("value", Some(value))])
            }
            ChangeKind::Delete { key } => byte_fields([("key", Some(key))]),
            ChangeKind::DeleteRange { start, end } | ChangeKind::Load { start, end } => {
                byte_fields([("start", Some(start)), ("end", end.as_deref())])
            }
            _ => byte_fields([]),
        };
        let expires_at = match change.kind {
            ChangeKind::Put { deadline, .. } => deadline.map(time::to_text),
            _ => None,
        };
        Self { op: name_of(&change.kind), keyspace: &change.keyspace, operands, expires_at }
    }
}

fn name_of(kind: &ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Put { .. } => "put",
        ChangeKind::Delete { .. } => "delete",
        ChangeKind::DeleteRange { .. } => "delete-range",
        ChangeKind::Load { .. } => "load",
        ChangeKind::CreateKeyspace => "create-keyspace",
        ChangeKind::SetKeyspaceOptions => "set-keyspace-options",
        ChangeKind::DropKeyspace => "drop-keyspace",
        ChangeKind::EraseKeyspace => "erase-keyspace",
        ChangeKind::Unreadable => "unreadable",
        // A kind that a later library adds must not be left out unnoticed.
        _ => "unknown",
    }
}

//! A command's output in both forms, so that a server can make it and the command can print it.

use std::io::{self, Write};

use sealstone::Heartbeat;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::print::{note, report};
use crate::failure::Failure;

/// The default prints nothing.
#[derive(Default, Serialize, Deserialize)]
#[must_use]
pub struct Report {
    result: Option<Rendered>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Rendered {
    json: Value,
    text: String,
}

impl Report {
    pub fn new(json: Value, write_text: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Self {
        let mut bytes = Vec::new();
        write_text(&mut bytes).expect("writing to memory cannot fail");
        let text = String::from_utf8_lossy(&bytes).into();
        Self { result: Some(Rendered { json, text }), notes: Vec::new() }
    }

    pub fn heartbeat(heartbeat: &Heartbeat) -> Self {
        Self::new(json!({ "heartbeat": heartbeat.to_string() }), |out| writeln!(out, "{heartbeat}"))
    }

    /// Says that `what`, a store or a volume, has been verified, and how fresh it is known to be.
    pub fn verified(what: &str, freshness_source: Option<&str>) -> Self {
        let freshness = match freshness_source {
            Some(source) => format!("and the {what} is at least as new as the {source}"),
            None => "but only --expect or --anchor can tell whether this is the latest copy".into(),
        };
        Self::new(json!({ "genuine": true, "as_new_as": freshness_source }), |out| {
            writeln!(out, "ok: every live byte is genuine, {freshness}")
        })
    }

    pub fn add_note(&mut self, message: impl Into<String>) {
        self.notes.push(message.into());
    }

    pub fn print(self) -> Result<(), Failure> {
        for message in &self.notes {
            note(message);
        }
        let Some(Rendered { json, text }) = self.result else { return Ok(()) };
        report(|| json, |out| out.write_all(text.as_bytes()))
    }
}

pub fn report_heartbeat(heartbeat: &Heartbeat) -> Result<(), Failure> {
    Report::heartbeat(heartbeat).print()
}

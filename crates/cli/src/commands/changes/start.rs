//! Where `changes` starts in the feed.

use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use sealstone::{ChangeCursor, Db};

use crate::failure::Failure;
use crate::format::text;
use crate::input::read_file;

const CURSOR_ADVICE: &str = "save in it the line that `sealstone changes DIR --cursor` prints";

#[derive(Clone)]
pub enum Start {
    After(ChangeCursor),
    Oldest,
    Now,
}

impl Start {
    /// Reads a cursor from a file in UTF-8, or in UTF-16 as PowerShell writes it.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let bytes = read_file(path)?;
        let mut line = String::new();
        let decoded = text::decode(&bytes[..]).and_then(|mut text| text.read_to_string(&mut line));
        let in_file = |problem: String| Failure::bad_input(format!("{path:?}: {problem}"));
        decoded.map_err(|cause| in_file(cause.to_string()))?;
        match text::trim(&line) {
            "" => {
                Err(in_file(format!("the file is empty; {CURSOR_ADVICE}, or pass --since oldest")))
            }
            line => line.parse().map_err(|_| {
                in_file(format!("it is not a cursor; {CURSOR_ADVICE}, and nothing else"))
            }),
        }
    }

    pub fn cursor_in(&self, db: &Db) -> sealstone::Result<ChangeCursor> {
        match self {
            Self::After(cursor) => Ok(cursor.clone()),
            Self::Oldest => db.oldest_change_cursor(),
            Self::Now => db.change_cursor(),
        }
    }
}

impl FromStr for Start {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "oldest" => Ok(Self::Oldest),
            "now" => Ok(Self::Now),
            cursor => cursor.parse().map(Self::After).map_err(|_| {
                "this is not a cursor; give oldest, now, or the whole line that `sealstone changes \
                 DIR --cursor` prints. For a cursor in a file, pass --since-file"
            }),
        }
    }
}

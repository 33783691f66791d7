//! `sealstone proof check`: verifies a proof with only the public key, and prints what it proves.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use sealstone::proof::{Digest, Error, Freshness, Page, PublicKey, Verifier, pages};
use serde_json::{Value, json};

use super::challenge::parse_challenge;
use crate::failure::Failure;
use crate::format::json::byte_fields;
use crate::format::record::DEADLINE_FIELD;
use crate::format::time;
use crate::input::Input;
use crate::output::{Output, report, write_row};

const MAX_PROOF_BYTES: usize = 2 << 30;

#[derive(Args)]
#[command(group(ArgGroup::new("freshness").required(true)))]
pub struct Check {
    /// The proof, or - for standard input
    file: PathBuf,
    /// What `proof key` prints
    #[arg(long, value_name = "HEX")]
    public_key: PublicKey,
    /// Refuse a proof from before this commit
    #[arg(long, value_name = "N", group = "freshness")]
    min_sequence: Option<u64>,
    /// Refuse a proof that was not made for this challenge
    #[arg(long, value_name = "HEX", group = "freshness", value_parser = parse_challenge)]
    challenge: Option<[u8; 32]>,
    /// Refuse a proof about anything but this key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// Refuse a proof about anything but the keys that begin with this
    #[arg(long, value_name = "P", conflicts_with = "key", allow_hyphen_values = true)]
    prefix: Option<OsString>,
    /// Refuse a proof about anything but this range, whose end is left out
    #[arg(long, num_args = 2, value_names = ["START", "END"], conflicts_with_all = ["key", "prefix"])]
    range: Vec<OsString>,
}

impl Check {
    pub fn run(&self, keyspace: &str) -> Result<(), Failure> {
        let proof =
            Input::open(&self.file)?.read_all(MAX_PROOF_BYTES, "prove the range in parts")?;
        let (digest, page) = self.verify(keyspace, &proof).map_err(sealstone::Error::from)?;
        report(|| as_json(keyspace, &digest, &page), |out| write(out, keyspace, &digest, &page))
    }

    /// Returns the digest and the first page, into which it puts the entries and deadlines of all pages.
    fn verify(&self, keyspace: &str, proof: &[u8]) -> Result<(Digest, Page), Error> {
        let freshness = match self.challenge {
            Some(challenge) => Freshness::Challenge(challenge),
            None => Freshness::AtLeast(self.min_sequence.expect("clap requires one of the two")),
        };
        let first = pages(proof).next().ok_or(Error::Malformed)??;
        let digest = Verifier::new(self.public_key, keyspace, freshness).digest(first)?;

        let mut page = digest.check(first)?;
        if self.key.as_ref().is_some_and(|key| page.key() != Some(key.as_encoded_bytes())) {
            return Err(Error::OtherQuestion);
        }

        page.entries = if let Some(prefix) = &self.prefix {
            digest.prefix(prefix.as_encoded_bytes(), proof)?
        } else if let [start, end] = &self.range[..] {
            digest.range(start.as_encoded_bytes(), Some(end.as_encoded_bytes()), proof)?
        } else {
            digest.range(&page.start, page.end.as_deref(), proof)?
        };
        if digest.time().is_some() {
            for later in pages(proof).skip(1) {
                page.deadlines.extend(digest.check(later?)?.deadlines);
            }
        }
        Ok((digest, page))
    }
}

fn write(out: &mut Output, keyspace: &str, digest: &Digest, page: &Page) -> io::Result<()> {
    writeln!(out, "store\t{}", hex::encode(digest.store()))?;
    write_row(out, &[b"keyspace", keyspace.as_bytes()])?;
    writeln!(out, "epoch\t{}\nsequence\t{}", digest.epoch(), digest.sequence())?;
    if let Some(millis) = digest.time() {
        writeln!(out, "time\t{}", time_text(millis))?;
    }
    match (page.key(), &page.end) {
        (Some(key), _) if page.entries.is_empty() => write_row(out, &[b"absent", key])?,
        (Some(_), _) => {}
        (None, Some(end)) => write_row(out, &[b"range", &page.start, end])?,
        (None, None) => write_row(out, &[b"range", &page.start])?,
    }

    for (key, value) in &page.entries {
        match page.deadlines.get(key) {
            Some(millis) => {
                write_row(out, &[b"present", key, value, time_text(*millis).as_bytes()])?
            }
            None => write_row(out, &[b"present", key, value])?,
        }
    }
    Ok(())
}

fn as_json(keyspace: &str, digest: &Digest, page: &Page) -> Value {
    let question = match page.key() {
        Some(key) => byte_fields([("key", Some(key))]),
        None => byte_fields([("start", Some(&page.start)), ("end", page.end.as_deref())]),
    };
    let entries = page.entries.iter().map(|(key, value)| {
        let mut entry = byte_fields([("key", Some(key)), ("value", Some(value))]);
        if let Some(millis) = page.deadlines.get(key) {
            entry[DEADLINE_FIELD] = time_text(*millis).into();
        }
        entry
    });

    let mut proven = json!({
        "store": hex::encode(digest.store()),
        "keyspace": keyspace,
        "epoch": digest.epoch(),
        "sequence": digest.sequence(),
        "about": question,
        "entries": Vec::from_iter(entries),
    });
    if let Some(millis) = digest.time() {
        proven["time"] = time_text(millis).into();
    }
    proven
}

fn time_text(millis: u64) -> String {
    time::to_text(time::from_millis(millis))
}

//! The `proof` commands.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::ops::Bound;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use sealstone::proof::{Digest, Error, Freshness, Page, PublicKey, Verifier, pages};
use sealstone::{DEFAULT_KEYSPACE, SignedDigest};
use serde_json::{Value, json};

use crate::access::Mode;
use crate::arguments::Access;
use crate::failure::{Code, Failure};
use crate::input::Input;
use crate::json::byte_fields;
use crate::output::{Output, print, report, write_row};

const MAX_INPUT_BYTES: usize = 2 << 30;

#[derive(Subcommand)]
pub enum Command {
    /// Print the public key that checks the store's proofs
    Key { dir: PathBuf },
    /// Print the sequence of the store's last commit, for --min-sequence
    Sequence { dir: PathBuf },
    /// Write a proof of a key's value, or that it has none
    #[command(allow_negative_numbers = true)]
    Get {
        #[command(flatten)]
        signing: Signing,
        key: OsString,
    },
    /// Write a proof of all the entries from START up to END, which is left out
    #[command(allow_negative_numbers = true)]
    Range {
        #[command(flatten)]
        signing: Signing,
        start: Option<OsString>,
        end: Option<OsString>,
        /// The keys that begin with this, instead
        #[arg(long, value_name = "P", conflicts_with = "start", allow_hyphen_values = true)]
        prefix: Option<OsString>,
    },
    /// Check a proof, with no store and no secret, and print what it proves
    Check(Box<Check>),
}

#[derive(Args)]
pub struct Signing {
    dir: PathBuf,
    /// A client's 64 random hexadecimal digits, which show it that the proof is new
    #[arg(long, value_name = "HEX", value_parser = challenge)]
    challenge: Option<[u8; 32]>,
}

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
    #[arg(long, value_name = "HEX", group = "freshness", value_parser = challenge)]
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

pub fn run(access: &Access, command: Command) -> Result<(), Failure> {
    match command {
        Command::Key { dir } => {
            let key = access.with_store(&dir, Mode::Read, |db| Ok(db.public_key()?.to_string()))?;
            report(|| json!({ "public_key": key }), |out| writeln!(out, "{key}"))
        }
        Command::Sequence { dir } => {
            let sequence = access.with_store(&dir, Mode::Read, |db| Ok(db.sequence()))?;
            report(|| json!({ "sequence": sequence }), |out| writeln!(out, "{sequence}"))
        }
        Command::Get { signing, key } => {
            signing.write(access, |digest| [digest.prove(key.as_encoded_bytes())])
        }
        Command::Range { signing, prefix: Some(prefix), .. } => {
            signing.write(access, |digest| digest.prove_prefix(prefix.as_encoded_bytes()))
        }
        Command::Range { signing, start, end, .. } => {
            let [start, end] = [start, end].map(|key| key.map(OsString::into_encoded_bytes));
            let range = (
                Bound::Included(start.unwrap_or_default()),
                end.map_or(Bound::Unbounded, Bound::Excluded),
            );
            signing.write(access, |digest| digest.prove_range(range))
        }
        Command::Check(check) => check.run(access.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE)),
    }
}

impl Signing {
    fn write<P: IntoIterator<Item = sealstone::Result<Vec<u8>>>>(
        &self,
        access: &Access,
        prove: impl FnOnce(&SignedDigest) -> P,
    ) -> Result<(), Failure> {
        if io::stdout().is_terminal() {
            return Err(Failure::new(
                Code::BadInput,
                "a proof is not text; send it to a file or a pipe",
            ));
        }
        access.with_store(&self.dir, Mode::Write, |db| {
            let keyspace = access.existing_keyspace(db, Code::BadInput)?;
            let digest = self
                .challenge
                .map_or_else(|| keyspace.digest(), |bytes| keyspace.digest_for(bytes))?;
            prove(&digest)
                .into_iter()
                .try_for_each(|page| page.map(|page| print(|out| out.write_all(&page)))?)
        })
    }
}

impl Check {
    fn run(&self, keyspace: &str) -> Result<(), Failure> {
        let bytes =
            Input::open(&self.file)?.read_all(MAX_INPUT_BYTES, "prove the range in parts")?;
        let (digest, page) = self.check(keyspace, &bytes).map_err(sealstone::Error::from)?;
        report(|| as_json(keyspace, &digest, &page), |out| show(out, keyspace, &digest, &page))
    }

    /// Gives the first page, with the entries of all.
    fn check(&self, keyspace: &str, bytes: &[u8]) -> Result<(Digest, Page), Error> {
        let at_least =
            || Freshness::AtLeast(self.min_sequence.expect("one of the two is required"));
        let freshness = self.challenge.map_or_else(at_least, Freshness::Challenge);
        let first = pages(bytes).next().ok_or(Error::Malformed)??;
        let digest = Verifier::new(self.public_key, keyspace, freshness).digest(first)?;
        let mut page = digest.check(first)?;
        if self.key.as_ref().is_some_and(|key| page.key() != Some(key.as_encoded_bytes())) {
            return Err(Error::OtherQuestion);
        }
        page.entries = match (&self.prefix, &self.range[..]) {
            (Some(prefix), _) => digest.prefix(prefix.as_encoded_bytes(), bytes),
            (_, [start, end]) => {
                digest.range(start.as_encoded_bytes(), Some(end.as_encoded_bytes()), bytes)
            }
            _ => digest.range(&page.start, page.end.as_deref(), bytes),
        }?;
        Ok((digest, page))
    }
}

fn show(out: &mut Output, keyspace: &str, digest: &Digest, page: &Page) -> io::Result<()> {
    writeln!(out, "store\t{}", hex::encode(digest.store()))?;
    write_row(out, &[b"keyspace", keyspace.as_bytes()])?;
    writeln!(out, "epoch\t{}\nsequence\t{}", digest.epoch(), digest.sequence())?;
    match (page.key(), &page.end) {
        (Some(key), _) if page.entries.is_empty() => write_row(out, &[b"absent", key])?,
        (Some(_), _) => {}
        (None, Some(end)) => write_row(out, &[b"range", &page.start, end])?,
        (None, None) => write_row(out, &[b"range", &page.start])?,
    }
    page.entries.iter().try_for_each(|(key, value)| write_row(out, &[b"present", key, value]))
}

fn as_json(keyspace: &str, digest: &Digest, page: &Page) -> Value {
    let question = match page.key() {
        Some(key) => byte_fields([("key", Some(key))]),
        None => byte_fields([("start", Some(&page.start)), ("end", page.end.as_deref())]),
    };
    let entries = page
        .entries
        .iter()
        .map(|(key, value)| byte_fields([("key", Some(key)), ("value", Some(value))]));
    json!({
        "store": hex::encode(digest.store()),
        "keyspace": keyspace,
        "epoch": digest.epoch(),
        "sequence": digest.sequence(),
        "about": question,
        "entries": Vec::from_iter(entries),
    })
}

fn challenge(text: &str) -> Result<[u8; 32], &'static str> {
    hex::FromHex::from_hex(text.trim())
        .map_err(|_| "write 64 random hexadecimal digits, as `openssl rand -hex 32` does")
}

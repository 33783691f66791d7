//! `sealstone keyspace`: lists, sets up, drops and erases keyspaces.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use sealstone::stats::{KeyspaceState, KeyspaceStats};
use sealstone::{CompactionStyle, DEFAULT_KEYSPACE, Db, KeyspaceOptions, ValueSeparation};
use serde_json::json;

use crate::failure::{Code, Failure};
use crate::input::{parse_size, parse_ttl};
use crate::open::{Mode, StoreOptions, no_keyspace, note_upgrade, run_and_close};
use crate::output::{note, progress, report, write_row};

#[derive(Subcommand)]
pub enum Command {
    /// Print the name of each keyspace, and after a tab whether it is locked or erased
    List { dir: PathBuf },
    /// Create a keyspace, and the store if need be, or change the options that are given
    Set {
        dir: PathBuf,
        name: String,
        #[command(flatten)]
        options: KeyspaceArguments,
        /// Give a new keyspace a secret of its own in --secrets, so that it can be erased
        #[arg(long)]
        erasable: bool,
    },
    /// Delete a keyspace and all that it holds
    Drop {
        dir: PathBuf,
        name: String,
        /// Drop a locked keyspace whose source of secrets is lost; this does not erase its copies
        #[arg(long)]
        abandon_secret: bool,
    },
    /// Destroy an erasable keyspace's secret, which the live store and all its copies share
    ///
    /// The live store, its backups and all restored or salvaged copies share the one secret. So erasing
    /// the keyspace in any of them erases it in all of them, the live store included.
    ///
    /// This cannot be undone. The name stays taken until the keyspace is dropped.
    Erase { dir: PathBuf, name: String },
}

#[derive(Args)]
pub struct KeyspaceArguments {
    /// What is sealed as one unit
    #[arg(long)]
    sealing: Option<Sealing>,
    /// What is done to a unit before it is sealed
    #[arg(long)]
    compression: Option<Compression>,
    /// How tables are merged
    #[arg(long)]
    compaction: Option<Compaction>,
    /// Instead of merging, delete the oldest writes beyond this size, such as 10GiB
    #[arg(long, value_name = "SIZE", conflicts_with = "compaction", value_parser = parse_size)]
    fifo: Option<u64>,
    /// The size of data blocks, such as 16KiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    block_size: Option<u64>,
    /// Which values go into value files: automatic, off, or those of at least a size, such as 1KiB
    ///
    /// A size upgrades a store of format 1, so that earlier releases cannot open it.
    #[arg(long, value_name = "automatic|off|SIZE", value_parser = parse_value_separation)]
    value_separation: Option<ValueSeparation>,
    /// Whether the keyspace gives proofs; turning them on rewrites its tables
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    proofs: Option<bool>,
    /// The time to live of entries that are written from now on without one, such as 12h
    #[arg(long, value_name = "TIME|off", value_parser = parse_default_ttl)]
    default_ttl: Option<DefaultTtl>,
}

/// `None` is off.
#[derive(Clone, Copy)]
struct DefaultTtl(Option<Duration>);

#[derive(Clone, Copy, ValueEnum)]
pub enum Sealing {
    PerValue,
    PerBlock,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Compression {
    None,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Compaction {
    #[value(alias = "leveled")]
    Levelled,
    Tiered,
}

pub fn run(store: &StoreOptions, command: Command) -> Result<(), Failure> {
    match command {
        Command::List { dir } => list(store, &dir),
        Command::Set { dir, name, options, erasable } => {
            if erasable {
                check_can_be_erasable(store, &name)?;
            }
            // The dry run's keyspace is not erasable, since its secret would outlive it.
            let dry_run = |db: &Db| set(db, &name, &options, false);
            let db = store.open_or_create(&dir, &store.key()?, dry_run)?;
            run_and_close(db, |db| set(db, &name, &options, erasable))
        }
        Command::Drop { dir, name, abandon_secret } => {
            store.with_store(&dir, Mode::Write, |db| drop_keyspace(db, &name, abandon_secret))
        }
        Command::Erase { dir, name } => erase(store, &dir, &name),
    }
}

fn erase(store: &StoreOptions, dir: &Path, name: &str) -> Result<(), Failure> {
    store.with_store(dir, Mode::Write, |db| Ok(db.erase_keyspace(name)?))?;
    report(
        || json!({ "erased": name }),
        |_| {
            note(&format!("erased the keyspace {name:?}, in this store and in all its copies"));
            Ok(())
        },
    )
}

fn list(store: &StoreOptions, dir: &Path) -> Result<(), Failure> {
    let mut keyspaces = store.with_store(dir, Mode::Read, |db| Ok(db.stats()?.keyspaces))?;
    keyspaces.sort_by(|left, right| left.name.cmp(&right.name));
    let names_in = |state| {
        let chosen = keyspaces.iter().filter(|keyspace| keyspace.state == state);
        Vec::from_iter(chosen.map(|keyspace| &keyspace.name))
    };

    report(
        || {
            json!({
                "keyspaces": Vec::from_iter(keyspaces.iter().map(|keyspace| &keyspace.name)),
                "locked": names_in(KeyspaceState::Locked),
                "erased": names_in(KeyspaceState::Erased),
            })
        },
        |out| {
            for KeyspaceStats { name, state, .. } in &keyspaces {
                match state {
                    KeyspaceState::Locked => write_row(out, &[name.as_bytes(), b"locked"])?,
                    KeyspaceState::Erased => write_row(out, &[name.as_bytes(), b"erased"])?,
                    _ => write_row(out, &[name.as_bytes()])?,
                }
            }
            Ok(())
        },
    )
}

fn drop_keyspace(db: &Db, name: &str, abandons_secret: bool) -> Result<(), Failure> {
    let was_there =
        if abandons_secret { db.abandon_keyspace(name) } else { db.drop_keyspace(name) };
    if !was_there? {
        return Err(no_keyspace(Code::BadInput));
    }
    Ok(())
}

fn check_can_be_erasable(store: &StoreOptions, name: &str) -> Result<(), Failure> {
    if name == DEFAULT_KEYSPACE {
        return Err(Failure::bad_input("the default keyspace cannot be erasable; name another"));
    }
    if !store.secrets.has_source() {
        return Err(Failure::bad_input("--erasable needs a place for the secret; pass --secrets"));
    }
    Ok(())
}

/// A mistyped path in Vault would take a new secret as well as the right one does.
fn check_source_is_the_usual_one(db: &Db) -> Result<(), Failure> {
    if locked_names(db)?.is_empty() {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongKey,
        "--secrets is not the source of the store's other erasable keyspaces; pass that one",
    ))
}

fn locked_names(db: &Db) -> Result<Vec<String>, Failure> {
    let keyspaces = db.stats()?.keyspaces.into_iter();
    let locked = keyspaces.filter(|keyspace| keyspace.state == KeyspaceState::Locked);
    Ok(locked.map(|keyspace| keyspace.name).collect())
}

/// Without `is_erasable`, a keyspace stays as erasable as it is.
fn set(
    db: &Db,
    name: &str,
    arguments: &KeyspaceArguments,
    is_erasable: bool,
) -> Result<(), Failure> {
    let old = db.find_keyspace(name)?.map(|keyspace| keyspace.options()).transpose()?;
    let mut options = arguments.apply_to(old.unwrap_or_default());
    if is_erasable {
        check_source_is_the_usual_one(db)?;
        options.erasable = true;
    }

    let old_format = db.format_version();
    let keyspace = db.keyspace_with(name, options)?;
    note_upgrade(db, old_format, "these options");
    if db.format_version() == 1 && arguments.value_separation == Some(ValueSeparation::Off) {
        note("format 1 has no value files and forgets this option; set it again after an upgrade");
    }

    // A table gets the Merkle tree that proofs need only when it is rewritten.
    if old.is_some() && arguments.proofs == Some(true) {
        progress::through_tables("rewriting", db, Some(name), || keyspace.compact())?;
    }
    Ok(())
}

fn parse_value_separation(text: &str) -> Result<ValueSeparation, &'static str> {
    match text {
        "automatic" => Ok(ValueSeparation::Automatic),
        "off" => Ok(ValueSeparation::Off),
        size => {
            let bytes =
                parse_size(size).map_err(|_| "write automatic, off or a size such as 1KiB")?;
            Ok(ValueSeparation::AtLeast(bytes.try_into().unwrap_or(usize::MAX)))
        }
    }
}

fn parse_default_ttl(text: &str) -> Result<DefaultTtl, String> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(DefaultTtl(None));
    }
    let ttl = parse_ttl(text).map_err(|advice| format!("{advice}, or off"))?;
    Ok(DefaultTtl(Some(ttl)))
}

impl KeyspaceArguments {
    /// Changes the options that were given, and keeps the others.
    fn apply_to(&self, mut options: KeyspaceOptions) -> KeyspaceOptions {
        if let Some(sealing) = self.sealing {
            options.sealing = match sealing {
                Sealing::PerValue => sealstone::Sealing::PerValue,
                Sealing::PerBlock => sealstone::Sealing::PerBlock,
            };
        }
        if let Some(compression) = self.compression {
            options.compression = match compression {
                Compression::None => sealstone::Compression::None,
                Compression::Lz4 => sealstone::Compression::Lz4,
                Compression::Zstd => sealstone::Compression::Zstd,
            };
        }
        if let Some(compaction) = self.compaction {
            options.compaction = match compaction {
                Compaction::Levelled => CompactionStyle::Levelled,
                Compaction::Tiered => CompactionStyle::Tiered,
            };
        }
        if let Some(max_bytes) = self.fifo {
            options.compaction = CompactionStyle::Fifo { max_bytes };
        }
        if let Some(bytes) = self.block_size {
            options.block_size = Some(bytes.try_into().unwrap_or(usize::MAX));
        }
        if let Some(separation) = self.value_separation {
            options.value_separation = separation;
        }
        if let Some(DefaultTtl(ttl)) = self.default_ttl {
            options.default_ttl = ttl;
        }
        options.proofs(self.proofs.unwrap_or(options.proofs))
    }
}

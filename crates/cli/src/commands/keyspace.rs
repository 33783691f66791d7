//! `sealstone keyspace`: lists, sets up and drops keyspaces.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use sealstone::{CompactionStyle, Db, KeyspaceOptions, ValueSeparation};
use serde_json::json;

use crate::failure::{Code, Failure};
use crate::input::parse_size;
use crate::open::{Mode, StoreOptions, no_keyspace, run_and_close};
use crate::output::{note, progress, report, write_row};

#[derive(Subcommand)]
pub enum Command {
    /// Print the name of each keyspace
    List { dir: PathBuf },
    /// Create a keyspace, and the store if need be, or change the options that are given
    Set {
        dir: PathBuf,
        name: String,
        #[command(flatten)]
        options: KeyspaceArguments,
    },
    /// Delete a keyspace and all that it holds
    Drop { dir: PathBuf, name: String },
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
}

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
        Command::Set { dir, name, options } => {
            let apply = |db: &Db| set(db, &name, &options);
            let db = store.open_or_create(&dir, &store.key()?, apply)?;
            run_and_close(db, apply)
        }
        Command::Drop { dir, name } => store.with_store(&dir, Mode::Write, |db| {
            if !db.drop_keyspace(name)? {
                return Err(no_keyspace(Code::BadInput));
            }
            Ok(())
        }),
    }
}

fn list(store: &StoreOptions, dir: &Path) -> Result<(), Failure> {
    let names = store.with_store(dir, Mode::Read, |db| Ok(db.keyspace_names()?))?;
    report(
        || json!({ "keyspaces": names }),
        |out| {
            for name in &names {
                write_row(out, &[name.as_bytes()])?;
            }
            Ok(())
        },
    )
}

fn set(db: &Db, name: &str, arguments: &KeyspaceArguments) -> Result<(), Failure> {
    let old = db.find_keyspace(name)?.map(|keyspace| keyspace.options()).transpose()?;
    let old_format = db.format_version();
    let keyspace = db.keyspace_with(name, arguments.apply_to(old.unwrap_or_default()))?;

    let format = db.format_version();
    if format > old_format {
        note(&format!("upgraded the store to format {format}, which these options need"));
    }
    if format == 1 && arguments.value_separation == Some(ValueSeparation::Off) {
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
        options.proofs(self.proofs.unwrap_or(options.proofs))
    }
}

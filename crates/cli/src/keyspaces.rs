//! The `keyspace` commands.

use sealstone::{CompactionStyle, KeyspaceOptions};

use crate::access::{Mode, no_keyspace};
use crate::arguments::{
    Access, Compaction, Compression, KeyspaceArguments, KeyspaceCommand, Sealing,
};
use crate::failure::{Code, Failure};
use crate::output::{print, write_row};

pub fn run(access: &Access, command: KeyspaceCommand) -> Result<(), Failure> {
    match command {
        KeyspaceCommand::List { dir } => {
            let names = access.with_store(&dir, Mode::Read, |db| Ok(db.keyspace_names()?))?;
            print(|out| names.iter().try_for_each(|name| write_row(out, &[name.as_bytes()])))
        }
        KeyspaceCommand::Set { dir, name, options } => {
            access.with_store(&dir, Mode::Create, |db| {
                let old =
                    db.find_keyspace(&name)?.map(|keyspace| keyspace.options()).transpose()?;
                db.keyspace_with(&name, options.over(old.unwrap_or_default()))?;
                if old.is_some() && options.proofs == Some(true) {
                    Ok(db.compact()?)
                } else {
                    Ok(())
                }
            })
        }
        KeyspaceCommand::Drop { dir, name } => access.with_store(&dir, Mode::Write, |db| {
            db.drop_keyspace(name)?.then_some(()).ok_or_else(|| no_keyspace(Code::BadInput))
        }),
    }
}

impl KeyspaceArguments {
    fn over(&self, mut options: KeyspaceOptions) -> KeyspaceOptions {
        options.sealing = self.sealing.map_or(options.sealing, |sealing| match sealing {
            Sealing::PerValue => sealstone::Sealing::PerValue,
            Sealing::PerBlock => sealstone::Sealing::PerBlock,
        });
        options.compression = self.compression.map_or(options.compression, |kind| match kind {
            Compression::None => sealstone::Compression::None,
            Compression::Lz4 => sealstone::Compression::Lz4,
            Compression::Zstd => sealstone::Compression::Zstd,
        });
        options.compaction = match (self.fifo, self.compaction) {
            (Some(max_bytes), _) => CompactionStyle::Fifo { max_bytes },
            (_, Some(Compaction::Levelled)) => CompactionStyle::Levelled,
            (_, Some(Compaction::Tiered)) => CompactionStyle::Tiered,
            (None, None) => options.compaction,
        };
        let block_size = self.block_size.map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
        options.block_size = block_size.or(options.block_size);
        options.proofs(self.proofs.unwrap_or(options.proofs))
    }
}

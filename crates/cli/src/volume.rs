//! The `volume` commands.

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand, ValueEnum};
use sealstone::Enrolment;
use sealstone::volume::{Builder, Shape, Volume, nbd};

use crate::arguments::{Access, NewKeys, size};
use crate::failure::{Code, Failure};
use crate::keys::read_key;
use crate::output::print;
use crate::{note, sockets, urls};

const MAX_CONNECTIONS: usize = 16;

#[derive(Subcommand)]
pub enum Command {
    /// Create a volume in a new file, or on a raw device whose first MiB is zeros
    Create {
        file: PathBuf,
        /// As for qemu-img, 1G is 1GiB; a file grows only as blocks are written
        #[arg(long, value_parser = disk_size)]
        size: u64,
        #[command(flatten)]
        tree: TreeOptions,
        /// A key from keygen that opens the volume too, and stays through rotations; keep it offline
        #[arg(long, value_name = "FILE")]
        recovery_key_file: Option<PathBuf>,
    },
    /// Read and authenticate every block
    Verify { file: PathBuf },
    /// Export the volume over NBD; print its heartbeat at the end
    Serve {
        file: PathBuf,
        /// Listen on a Unix socket that only you can reach
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// Refuse writes
        #[arg(long)]
        read_only: bool,
        /// How much of the tree to keep in memory
        #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size)]
        cache: u64,
    },
    /// Print proof of how far the volume has come, for --expect to check later
    Heartbeat { file: PathBuf },
    /// Tie an existing volume, as it is now, to the anchor that --anchor names
    #[command(alias = "enroll")]
    Enrol {
        file: PathBuf,
        /// Replace what the anchor holds, even if it knows of a newer copy or of another volume
        #[arg(long)]
        accept_rollback: bool,
    },
    /// Replace the volume's key, so that only the keys named here and the recovery keys open it
    Rotate {
        file: PathBuf,
        #[command(flatten)]
        new: NewKeys,
        /// Keep the key that this command opens the volume with
        #[arg(long)]
        keep_current: bool,
    },
    /// Seal every block under the key of the last rotation
    Reencrypt { file: PathBuf },
}

#[derive(Args)]
pub struct TreeOptions {
    /// The shape of the Merkle tree
    #[arg(long, default_value = "balanced")]
    tree: Tree,
    /// The children of each node of a balanced tree: 2, 4, 8 or 64 [default: 8]
    #[arg(long, value_name = "N")]
    arity: Option<u8>,
    /// The share of accesses that splay [default: 0.01]
    #[arg(long, value_name = "P")]
    splay_probability: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tree {
    Splay,
    Balanced,
}

pub fn run(access: &Access, command: Command) -> Result<(), Failure> {
    let anchor = access.anchor.as_deref().map(urls::anchor).transpose()?;
    let builder = anchor.into_iter().fold(Volume::builder(), Builder::anchor);
    let (builder, key) =
        (access.expect.iter().cloned().fold(builder, Builder::expect_heartbeat), access.key()?);
    let change = |builder: Builder, file, work: &dyn Fn(&Volume) -> sealstone::Result<()>| {
        let volume = builder.open(file, &*key)?;
        Ok(work(&volume).and(volume.close())?)
    };
    match command {
        Command::Create { file, size, tree, recovery_key_file } => {
            let recovery = recovery_key_file.as_deref().map(read_key).transpose()?;
            let volume = builder.shape(tree.shape()?).create(file, size, &*key)?;
            Ok(recovery
                .iter()
                .try_for_each(|key| volume.add_recovery_key(key))
                .and(volume.close())?)
        }
        Command::Verify { file } => change(builder.read_only(true), file, &Volume::verify)
            .and_then(|()| access.report_verified("volume")),
        Command::Serve { file, socket, read_only, cache } => serve(
            &builder.read_only(read_only).cache_size(cache as usize).open(file, &*key)?,
            &socket,
        ),
        Command::Heartbeat { file } => close_with_heartbeat(&builder.open(file, &*key)?),
        Command::Enrol { file, accept_rollback } => change(
            builder.enrol(if accept_rollback { Enrolment::Replace } else { Enrolment::IfEmpty }),
            file,
            &|_| Ok(()),
        ),
        Command::Rotate { file, new, keep_current } => {
            let new = new.read()?;
            let kept: Vec<_> =
                new.iter().chain(keep_current.then_some(&key)).map(|key| &**key).collect();
            change(builder, file, &|volume| volume.rotate_keys(&kept))
        }
        Command::Reencrypt { file } => change(builder, file, &Volume::reencrypt),
    }
}

impl TreeOptions {
    fn shape(&self) -> Result<Shape, Failure> {
        match (self.tree, self.arity, self.splay_probability) {
            (Tree::Splay, None, given) => {
                Ok(given.map_or(Shape::SPLAYED, |probability| Shape::Splayed { probability }))
            }
            (Tree::Balanced, given, None) => {
                Ok(given.map_or(Shape::default(), |arity| Shape::Balanced { arity }))
            }
            _ => Err(Failure::new(
                Code::BadInput,
                "--arity goes with --tree balanced, and --splay-probability with --tree splay",
            )),
        }
    }
}

fn serve(volume: &Volume, socket: &Path) -> Result<(), Failure> {
    let ((listener, _socket_file), stop_requests) =
        (sockets::bind_private(socket)?, sockets::stop_requests()?);
    let served = volume.clone();
    sockets::spawn(move || accept(&listener, &Arc::new(served)))?;
    note(&format!("listening on {socket:?}"));
    let _ = stop_requests.recv();
    if volume.is_read_only() { Ok(()) } else { close_with_heartbeat(volume) }
}

fn accept(listener: &UnixListener, volume: &Arc<Volume>) {
    loop {
        // Out of descriptors, most likely. Some will be freed.
        let Ok((stream, _)) = listener
            .accept()
            .inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(10)))
        else {
            continue;
        };
        if Arc::strong_count(volume) <= MAX_CONNECTIONS {
            let volume = volume.clone();
            let _ = sockets::spawn(move || {
                _ = nbd::serve(&volume, stream, &|error| note(&error.to_string()))
            });
        }
    }
}

fn close_with_heartbeat(volume: &Volume) -> Result<(), Failure> {
    let heartbeat = volume.close_with_heartbeat()?;
    print(|out| writeln!(out, "{heartbeat}"))
}

/// Disk tools read a bare K, M, G or T as a power of two.
fn disk_size(text: &str) -> Result<u64, &'static str> {
    let is_bare = text.trim().ends_with(|last: char| "kmgtp".contains(last.to_ascii_lowercase()));
    size(&format!("{}{}", text.trim(), if is_bare { "iB" } else { "" }))
}

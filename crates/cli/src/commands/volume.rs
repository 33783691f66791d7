//! `sealstone volume`: creates, checks and serves an encrypted block device.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use sealstone::Enrolment;
use sealstone::volume::{Builder, Shape, Volume, nbd};

use crate::daemon::signals::ShutdownSignals;
use crate::daemon::{descriptors, sockets};
use crate::failure::Failure;
use crate::input::{parse_disk_size, parse_size, read_key};
use crate::open::{Rotation, StoreOptions, host_link};
use crate::output::{Report, note, progress, report_heartbeat};

const MAX_CONNECTIONS: usize = 16;
/// For the volume, its anchor and the process itself.
const RESERVED_DESCRIPTORS: usize = 32;

#[derive(Subcommand)]
pub enum Command {
    /// Create a volume in a new file, or on a raw device whose first MiB is zeros
    Create {
        file: PathBuf,
        /// As for qemu-img, 1G is 1GiB; a file grows only as blocks are written
        #[arg(long, value_parser = parse_disk_size)]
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
        #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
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
        rotation: Rotation,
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

pub fn run(store: &StoreOptions, command: Command) -> Result<(), Failure> {
    let builder = builder(store)?;
    let key = store.key()?;
    match command {
        Command::Create { file, size, tree, recovery_key_file } => {
            let recovery_key = recovery_key_file.as_deref().map(read_key).transpose()?;
            let volume = builder.shape(tree.shape()?).create(&file, size, &key)?;
            run_and_close(volume, |volume| match &recovery_key {
                Some(recovery_key) => volume.add_recovery_key(recovery_key),
                None => Ok(()),
            })
        }

        Command::Verify { file } => {
            let volume = builder.read_only(true).open(file, &key)?;
            run_and_close(volume, |volume| progress::spin("verifying", || volume.verify()))?;
            Report::verified("volume", store.freshness_source()).print()
        }

        Command::Serve { file, socket, read_only, cache } => {
            let volume =
                builder.read_only(read_only).cache_size(cache as usize).open(file, &key)?;
            serve(&volume, &socket)
        }

        Command::Heartbeat { file } => {
            let volume = builder.open(file, &key)?;
            report_heartbeat(&volume.close_with_heartbeat()?)
        }

        Command::Enrol { file, accept_rollback } => {
            let enrolment = if accept_rollback { Enrolment::Replace } else { Enrolment::IfEmpty };
            let volume = builder.enrol(enrolment).open(file, &key)?;
            Ok(volume.close()?)
        }

        Command::Rotate { file, rotation } => {
            let new_keys = rotation.new.read()?;
            let volume = builder.open(file, &key)?;
            let kept = rotation.policy.keys_to_keep(
                &new_keys,
                &key,
                volume.id()?,
                &volume.key_slots()?,
            )?;
            if rotation.policy.drop_recovery {
                run_and_close(volume, |volume| volume.rotate_keys_dropping_recovery(&kept))
            } else {
                run_and_close(volume, |volume| volume.rotate_keys(&kept))
            }
        }

        Command::Reencrypt { file } => {
            let volume = builder.open(file, &key)?;
            run_and_close(volume, |volume| progress::spin("re-encrypting", || volume.reencrypt()))
        }
    }
}

fn builder(store: &StoreOptions) -> Result<Builder, Failure> {
    if host_link().is_some() {
        return Err(Failure::bad_input(
            "an enclave's host serves no volume; leave --host-link out",
        ));
    }
    let mut builder = Volume::builder();
    if let Some(url) = &store.anchor {
        builder = builder.anchor(store.anchor_at(url)?);
    }
    if let Some(heartbeat) = &store.expect {
        builder = builder.expect_heartbeat(heartbeat.clone());
    }
    Ok(builder)
}

/// Closes the volume whatever `work` returns. If both fail, the error is that of `work`.
fn run_and_close(
    volume: Volume,
    work: impl FnOnce(&Volume) -> sealstone::Result<()>,
) -> Result<(), Failure> {
    let outcome = work(&volume);
    let closed = volume.close();
    outcome?;
    Ok(closed?)
}

impl TreeOptions {
    fn shape(&self) -> Result<Shape, Failure> {
        match (self.tree, self.arity, self.splay_probability) {
            (Tree::Splay, None, None) => Ok(Shape::SPLAYED),
            (Tree::Splay, None, Some(probability)) => Ok(Shape::Splayed { probability }),
            (Tree::Balanced, None, None) => Ok(Shape::default()),
            (Tree::Balanced, Some(arity), None) => Ok(Shape::Balanced { arity }),
            _ => Err(Failure::bad_input(
                "--arity goes with --tree balanced, and --splay-probability with --tree splay",
            )),
        }
    }
}

fn serve(volume: &Volume, socket: &Path) -> Result<(), Failure> {
    let budget = descriptors::make_room(MAX_CONNECTIONS, 1, RESERVED_DESCRIPTORS);
    let (listener, _socket_file) = sockets::bind_unix(socket, sockets::PRIVATE)?;
    let mut signals = ShutdownSignals::catch()?;

    let served = volume.clone();
    let serve_client = move |stream| {
        // An error here ends only that client's connection.
        let _ = nbd::serve(&served, stream, &|error| note(&error.to_string()));
    };
    sockets::spawn(move || {
        sockets::serve_each(listener.incoming(), budget.connections, serve_client)
    })?;
    note(&format!("listening on {socket:?}"));
    signals.wait();

    if volume.is_read_only() {
        return Ok(());
    }
    report_heartbeat(&volume.close_with_heartbeat()?)
}

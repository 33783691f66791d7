//! The owner's tasks, which an enclave carries out while it serves.

use std::io::Write;
use std::path::Path;

use clap::Args;
use sealstone::Heartbeat;
use sealstone_server::Attested;
use sealstone_server::provision::Task;
use serde_json::json;

use super::pin::is_pinned;
use crate::failure::{Code, Failure};
use crate::output::{note, report};

#[derive(Args)]
#[command(
    next_help_heading = "As the owner, while clients stay connected (name the store with --store or --pin)"
)]
#[group(
    requires = "owner_cert",
    multiple = true,
    conflicts_with_all = ["clients", "recovery_key_file", "accept_rollback", "reencrypt"]
)]
pub struct TaskOptions {
    /// Compact the store
    #[arg(long)]
    compact: bool,
    /// Give all data new keys
    #[arg(long)]
    new_data_keys: bool,
    /// Verify every file
    #[arg(long)]
    verify: bool,
    /// Back the store up into the directory NAME, under the host's --backup-dir
    #[arg(long, value_name = "NAME")]
    backup: Option<String>,
}

impl TaskOptions {
    /// In the order in which they run.
    pub fn tasks(self) -> Vec<Task> {
        let tasks = [
            self.compact.then_some(Task::Compact),
            self.new_data_keys.then_some(Task::Reencrypt),
            self.verify.then_some(Task::Verify),
            self.backup.map(Task::Backup),
        ];
        tasks.into_iter().flatten().collect()
    }
}

/// Checks that the server has the store that the owner means, since the host could route them to another of their
/// enclaves. A connection is closed when the store is replaced, so the check holds for all tasks on it.
pub fn check_store(
    server: &mut Attested,
    store: Option<[u8; 16]>,
    pin_file: Option<&Path>,
) -> Result<(), Failure> {
    let served = server.heartbeat()?.store();
    match store {
        Some(store) if store == served.0 => Ok(()),
        Some(_) => {
            let message = format!("the enclave serves the store {served}, and not that of --store");
            Err(Failure::new(Code::NotFresh, message))
        }
        None if is_pinned(pin_file, server.certificate()) => Ok(()),
        None => Err(Failure::bad_input(
            "nothing says which store is meant; pass --store with its id, or --pin with the file \
             that holds this enclave's certificate",
        )),
    }
}

pub fn run(server: &mut Attested, task: &Task) -> Result<(), Failure> {
    let reply = server.run(task)?;
    match task {
        Task::Backup(_) => return report_backup(&reply.parse()?),
        Task::Compact => note("the store is compacted"),
        Task::Reencrypt => note("all data has new keys"),
        Task::Verify => note("every file is genuine"),
    }
    Ok(())
}

fn report_backup(heartbeat: &Heartbeat) -> Result<(), Failure> {
    report(
        || json!({ "backup_heartbeat": heartbeat.to_string() }),
        |out| writeln!(out, "backup-heartbeat\t{heartbeat}"),
    )
}

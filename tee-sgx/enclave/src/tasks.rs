//! Carries out the owner's tasks on the store that is served.

use sealstone::tee::sgx::HostLink;
use sealstone::{Db, Result};
use sealstone_server::Server;
use sealstone_server::provision::Task;

use crate::refusals::invalid;

/// Returns the reply.
pub fn run(server: &Server, link: &HostLink, db: &Db, json: &[u8]) -> Result<Vec<u8>> {
    let task = serde_json::from_slice(json).map_err(|_| {
        invalid("an enclave takes tasks only from the `sealstone attest` of its own version")
    })?;
    let reply = carry_out(link, db, task).inspect_err(|error| server.report(error))?;
    Ok(reply.into())
}

fn carry_out(link: &HostLink, db: &Db, task: Task) -> Result<String> {
    match task {
        Task::Backup(name) => return Ok(db.backup_storage(link.backup(&name)?)?.to_string()),
        Task::Compact => db.compact()?,
        Task::Reencrypt => db.reencrypt()?,
        Task::Verify => db.verify()?,
    }
    Ok(String::new())
}

//! A counter whose store is sealed to a trusted execution environment, and which proves to a client
//! what code gave the count.
//!
//! `cargo run --example tee DIR`

// In an SEV-SNP guest, turn on the feature `sev` and use `sev::Sev` here. In an SGX enclave, turn on
// `sgx` and use `sgx::Sgx`, which also needs a `HostLink` for its files and its quotes.
use sealstone::tee::sim::Sim as Backend;

use std::path::Path;

use sealstone::tee::{Attester, Evidence, Tee};
use sealstone::{Db, Result};

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).unwrap_or_else(|| "counter".into());
    let (count, evidence) = count(folder.as_ref(), &[0; 32])?;
    println!("run {count}, with {} bytes of {} evidence", evidence.report.len(), evidence.format);
    Ok(())
}

/// Counts this run. Returns the count, and evidence that ties it to the client's `challenge`.
fn count(folder: &Path, challenge: &[u8; 32]) -> Result<(i64, Evidence)> {
    let tee = Backend::new()?;
    let db =
        Db::builder().trusted_memory(32 << 20).host_memory(tee.host_memory()).open(folder, &tee)?;
    let count = db.increment("runs", 1)?;
    db.close()?;

    let evidence = tee.attest(&statement(count, challenge))?;
    Ok((count, evidence))
}

/// The 64 bytes that the evidence vouches for.
fn statement(count: i64, challenge: &[u8; 32]) -> [u8; 64] {
    let mut bytes = [0; 64];
    bytes[..32].copy_from_slice(challenge);
    bytes[32..40].copy_from_slice(&count.to_le_bytes());
    bytes
}

#[test]
fn a_client_can_check_the_count() {
    use sealstone::tee::sim::SimVerifier;
    use sealstone::tee::{Policy, Verifier};

    let folder = tempfile::tempdir().unwrap();
    let (_, first) = count(folder.path(), &[1; 32]).unwrap();
    let (second, evidence) = count(folder.path(), &[2; 32]).unwrap();
    let policy = Policy::measurement(SimVerifier.claims(&first).unwrap().measurement);
    let check = |count| SimVerifier.verify(&evidence, &policy, &statement(count, &[2; 32])).is_ok();
    assert!(second == 2);
    assert!(check(2));
    assert!(!check(3));
}

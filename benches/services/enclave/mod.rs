//! The enclave under emulation, beside `sealstone serve` with TLS and the same trusted memory.
//!
//! The rates are not those of SGX. The counts of exits, copied bytes and pages would hold on it.

mod race;
mod servers;
mod workload;

use sealstone_testkit::services::{emulate_sgx, enclave_file, program, start_probe};

pub use self::race::race;

/// The work is that of `tee-sgx/enclave/examples/probe.rs`.
pub fn measure_memory() {
    let folder = tempfile::tempdir().unwrap();
    let storage = sealstone::DirectoryStorage::create(folder.path().join("store")).unwrap();
    let output =
        start_probe("probe-1.sgxs load 2", storage, folder.path()).wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    print!(
        "\nentries of 16 + 1,008 bytes, in a 64 MiB heap\n{}",
        String::from_utf8_lossy(&output.stdout)
    );
}

/// The work is that of `tee-sgx/enclave/examples/sealing.rs`.
pub fn compare_sealing() {
    let folder = tempfile::tempdir().unwrap();
    let mut host = program("sealstone");
    emulate_sgx(&mut host, folder.path()).current_dir(&folder);
    host.args("host unused --listen 127.0.0.1:0 --backup-dir . --image".split(' '));
    assert!(host.arg(enclave_file("sealing.sgxs")).status().unwrap().success());
}

//! The documented steps after an upgrade from the last release's image, and after a microcode update.

use std::fs;

use sealstone_testkit::services::enclave_file;

use super::harness::{CREATE, Enclave, OWNER, scratch_with_etcd};
use crate::scratch::Scratch;

/// `options` are the emulating runner's.
fn start<'a>(scratch: &'a Scratch, image: &str, options: &str) -> Enclave<'a> {
    for file in ["sgxs", "measurement"].map(|extension| format!("{image}.{extension}")) {
        if !scratch.path(&file).exists() {
            std::os::unix::fs::symlink(enclave_file(&file), scratch.path(&file)).unwrap();
        }
    }
    let mut enclave = Enclave::start_image(scratch, "db", &format!("{options} {image}.sgxs"));
    enclave.measurement_file = format!("{image}.measurement");
    enclave
}

#[test]
#[ignore = "needs SGX images and etcd: cargo xtask enclave-test"]
fn the_released_image_is_upgraded_with_its_data_and_its_anchor() {
    let (_etcd, scratch, anchors) = scratch_with_etcd();
    let anchor = format!("--anchor {anchors}/db");
    let released = start(&scratch, "released", "");
    released.declines(&format!("{CREATE} --accept-host-clock"), 2, "this image has no expiry");
    released.provision(&format!("{CREATE} {anchor}"));
    scratch.redis_benchmark(
        &released.address,
        "pin.pem",
        "-c 4 -t set -r 3000 -d 4000 -n 6000 -P 50",
        1,
    );
    assert_eq!(released.cli("set a 1"), "OK");
    let keys = |enclave: &Enclave| enclave.cli("--scan");
    let released_keys = keys(&released);
    drop(released);
    scratch.copy("db", "before");

    let upgraded = start(&scratch, "sealstone", "");
    upgraded.refuses("", 2, "After an upgrade");
    scratch.ok("keygen new-key");
    upgraded.provision(&format!(
        "--client-ca ca.pem {anchor} --accept-host-clock --recovery-key-file key \
         --new-recovery-key-file new-key --reencrypt"
    ));
    assert!(keys(&upgraded) == released_keys && released_keys.lines().count() > 2000);
    assert_eq!(
        [upgraded.cli("incr a"), upgraded.cli("lpush list a"), upgraded.cli("expire list 999")],
        ["2", "1", "1"]
    );
    scratch.ok(&upgraded.attest(&format!("{OWNER} --pin pin.pem --verify")));
    drop(upgraded);
    assert_eq!(start(&scratch, "sealstone", "").cli("llen list"), "1");

    // The anchor keeps the host from going back to the released image and its files.
    fs::remove_dir_all(scratch.path("db")).unwrap();
    scratch.copy("before", "db");
    assert!(start(&scratch, "released", "").log().contains("waiting for its owner"));
}

#[test]
#[ignore = "needs an SGX image and etcd: cargo xtask enclave-test"]
fn after_a_microcode_update_it_says_what_to_do_and_then_restarts_by_itself_again() {
    let (_etcd, scratch, anchors) = scratch_with_etcd();
    let anchor = format!("--anchor {anchors}/db");
    let enclave = Enclave::start(&scratch, "db", "");
    enclave.provision(&format!("{CREATE} {anchor}"));
    assert_eq!(enclave.cli("set a 1"), "OK");
    let old_pin = enclave.pin();
    drop(enclave);

    let updated = Enclave::start(&scratch, "db", "--cpu-version 2");
    assert!(updated.log().contains("microcode update, give the settings and --recovery-key-file"));
    updated.provision(&format!("--client-ca ca.pem {anchor} --recovery-key-file key"));
    assert_ne!(updated.pin(), old_pin);
    drop(updated);
    assert_eq!(Enclave::start(&scratch, "db", "--cpu-version 2").cli("get a"), "1");
}

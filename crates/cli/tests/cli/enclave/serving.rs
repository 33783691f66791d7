//! Provisioning an enclave that has no anchor, and serving clients from it.

use std::fs;

use sealstone_testkit::resp::request;
use sealstone_testkit::services::enclave_file;

use super::harness::{CREATE, Enclave, OWNER, ROLL_BACK, scratch, store_of};
use crate::redis::IDENTITY;

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn only_the_right_enclave_is_provisioned_only_by_its_owner_and_serves_only_its_clients() {
    let scratch = scratch();
    let debug = Enclave::start(&scratch, "db", "--debug");
    debug.refuses(CREATE, 4, "debug mode");
    drop(debug);

    // From here on it runs as it was signed for production.
    std::os::unix::fs::symlink(enclave_file("sealstone.sig"), scratch.path("sealstone.sig"))
        .unwrap();
    let enclave = Enclave::start(&scratch, "db", "");
    scratch.fails(
        &enclave.attest_as(&"00".repeat(32), &format!("{OWNER} {CREATE}")),
        4,
        "its measurement is",
    );
    scratch.fails(
        &enclave.attest(&format!("{OWNER} {CREATE}")).replace("--test-root root.der", ""),
        4,
        "does not verify",
    );
    scratch.fails(
        &enclave.attest(&format!("--owner-cert client.pem --owner-key client.key {CREATE}")),
        6,
        "certificate",
    );
    scratch.fails(&enclave.attest("--pin pin.pem"), 6, "waiting for its owner");
    assert!(scratch.files("db").is_empty() && !scratch.path("pin.pem").exists());

    enclave.provision(&format!("{CREATE} --proofs"));
    scratch.check_redis_clients(&enclave.address, "pin.pem");
    assert!(enclave.cli("--no-raw sealstone.prove fruit").starts_with("\"SEALPRF"));
    scratch.fails(
        &enclave.attest("--owner-cert client.pem --owner-key client.key --reencrypt"),
        2,
        "NOPERM",
    );
    for file in scratch.files("db") {
        assert!(!fs::read(file).unwrap().windows(5).any(|window| window == b"fruit"));
    }
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn without_an_anchor_it_needs_the_heartbeat_and_its_recovery_key_moves_it() {
    let scratch = scratch();
    let enclave = Enclave::start(&scratch, "db", "");
    enclave.provision(CREATE);
    let pin = fs::read(scratch.path("pin.pem")).unwrap();
    assert_eq!(enclave.cli("set a 1"), "OK");
    scratch.copy("db", "old");
    assert_eq!(enclave.cli("incr a"), "2");
    let expect = format!("--expect {}", enclave.cli("sealstone.heartbeat"));
    drop(enclave);

    let enclave = Enclave::start(&scratch, "old", "");
    enclave.refuses(&expect, 5, "ROLLBACK");
    enclave.refuses(CREATE, 2, "needs its latest heartbeat");
    drop(enclave);
    Enclave::start(&scratch, "emptied", "").refuses(&format!("{CREATE} {expect}"), 5, "ROLLBACK");

    let enclave = Enclave::start(&scratch, "db", "");
    enclave.refuses("", 2, "needs its latest heartbeat");
    let expect = format!("--expect {}", enclave.provision(&expect));
    assert_eq!(enclave.cli("get a"), "2");
    assert_eq!(fs::read(scratch.path("pin.pem")).unwrap(), pin);
    drop(enclave);

    // A fork that is serving is held to the owner's heartbeat too, and not only to its own.
    let fork = Enclave::start(&scratch, "old", "");
    fork.provision(&format!("{ROLL_BACK} --store {}", store_of(&expect)));
    scratch.fails(&fork.attest(&format!("{OWNER} {expect}")), 5, "ROLLBACK");
    drop(fork);

    scratch.copy("db", "damaged");
    scratch.flip_table_bit("damaged", 150);
    let enclave = Enclave::start(&scratch, "damaged", "");
    let ran = scratch.feed(&enclave.attest(&format!("{OWNER} {expect} --reencrypt")), b"");
    assert!(ran.code == 4 && ran.err.contains("TAMPERED"), "{}", ran.err);
    drop(enclave);

    let settings = format!("--client-ca ca.pem {expect}");
    let moved = Enclave::start(&scratch, "db", "--cpu other");
    moved.refuses(&settings, 3, "WRONGKEY");
    moved.provision(&format!("{settings} --recovery-key-file key --reencrypt"));
    assert_eq!(moved.cli("incr a"), "3");
    drop(moved);
    Enclave::start(&scratch, "db", "").refuses(&settings, 3, "WRONGKEY");

    // After an upgrade, the earlier version is locked out.
    let upgraded = Enclave::start(&scratch, "db", "--cpu other --security-version 1");
    upgraded.provision(&format!("{settings} --recovery-key-file key"));
    drop(upgraded);
    Enclave::start(&scratch, "db", "--cpu other").refuses(&settings, 3, "WRONGKEY");
    assert_eq!(scratch.ok("get db a"), "3\n");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn a_request_changes_only_the_store_that_it_names() {
    let scratch = scratch();
    let heartbeat = Enclave::start(&scratch, "test", "").provision(CREATE);
    fs::rename(scratch.path("pin.pem"), scratch.path("test.pem")).unwrap();
    let production = Enclave::start(&scratch, "production", "");
    production.provision(CREATE);

    let for_test = format!("--store {}", store_of(&heartbeat));
    for words in [ROLL_BACK, CREATE, "--client-ca ca.pem", "--recovery-key-file key"] {
        production.declines(&format!("{words} --pin test.pem"), 2, "which store");
        production.declines(&format!("{words} {for_test}"), 5, "not the one that the request");
    }
    // Its own pin names it.
    production.provision("--client-ca ca.pem");
    assert_eq!(production.cli("set a 1"), "OK");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn the_largest_values_from_many_clients_fit_a_small_heap_and_larger_ones_are_refused() {
    let scratch = scratch();
    let enclave = Enclave::start(&scratch, "db", "");
    enclave.provision(CREATE);
    let limit: usize = enclave.cli("info sealstone").rsplit(':').next().unwrap().parse().unwrap();
    scratch.redis_benchmark(
        &enclave.address,
        "pin.pem",
        &format!("-c 50 -n 200 -r 50 -d {limit} -t set,get"),
        2,
    );
    for bytes in [limit + 1, 100 << 20] {
        fs::write(scratch.path("input"), request(["SET", "a", &"v".repeat(bytes)])).unwrap();
        let said = scratch.redis_cli_with_input(
            &enclave.address,
            "pin.pem",
            &format!("{IDENTITY} --pipe"),
            "input",
        );
        // The server hangs up on a client that is still sending, which SIGPIPE can end without a word.
        let was_cut_off = bytes > limit + 1 && (said.is_empty() || said.contains("Error"));
        assert!(said.contains("over the limit") || was_cut_off, "{bytes}: {said}");
    }
    assert_eq!(enclave.cli("exists a"), "0");
}

//! The owner's tasks on an enclave that serves, and what its host gets to see.

use std::fs;

use sealstone_testkit::eventually;

use super::harness::{
    CREATE, EMBEDDED, Enclave, OWNER, ROLL_BACK, STOCK_RUNNER, scratch, store_of,
};
use crate::running_server::harness::get;

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn the_owner_backs_it_up_and_replaces_its_data_keys_while_a_client_stays() {
    for runner in [EMBEDDED, STOCK_RUNNER] {
        let scratch = scratch();
        let enclave =
            Enclave::start_with_driver(&scratch, "db", &format!("--backup-dir backups {runner}"));
        let heartbeat = enclave.provision(CREATE);
        // This is more than the heap holds.
        scratch.redis_benchmark(
            &enclave.address,
            "pin.pem",
            "-t set -r 9999999 -d 4000 -n 20000 -P 20",
            1,
        );
        let mut client = enclave.client();
        client.expect("SET a 1 => +OK \n HSET h field 1 => :1");
        let task =
            |words: &str| scratch.ok(&enclave.attest(&format!("{OWNER} --pin pin.pem {words}")));

        task("--backup monday");
        client.expect("INCR a => :2");
        let old_table = scratch.table("backups/monday");
        let said = task("--new-data-keys --verify --backup monday");
        assert!(!old_table.exists());
        client.expect("INCR a => :3");

        let (_, backup) = said.split_once("backup-heartbeat\t").unwrap();
        let expect = format!("--expect {}", backup.lines().next().unwrap());
        scratch.ok(&format!("restore backups/monday restored {expect}"));
        assert_eq!(scratch.ok("get restored a"), "2\n");
        drop(enclave);

        let enclave = Enclave::start_with_driver(&scratch, "restored", runner);
        enclave.provision(&format!("{ROLL_BACK} --store {}", store_of(&heartbeat)));
        assert_eq!([enclave.cli("get a"), enclave.cli("hget h field")], ["2", "1"]);
        enclave.declines("--pin pin.pem --backup monday", 2, "start it with --backup-dir");
    }
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn a_task_needs_the_owner_the_store_and_a_plain_name() {
    let scratch = scratch();
    let enclave = Enclave::start_with_driver(&scratch, "db", &format!("--backup-dir . {EMBEDDED}"));
    let heartbeat = enclave.provision(CREATE);
    let store = format!("--store {}", store_of(&heartbeat));

    let as_client = format!("--owner-cert client.pem --owner-key client.key {store} --backup a");
    scratch.fails(&enclave.attest(&as_client), 2, "NOPERM");
    enclave.declines("--backup a", 2, "which store");
    enclave.declines(&format!("--store {} --backup a", "0".repeat(32)), 5, "not that of --store");
    enclave.declines(&format!("--expect {heartbeat} --backup a"), 2, "a request of their own");
    enclave.declines(
        &format!("{store} --verify --trusted-clock vault"),
        2,
        "a request of their own",
    );
    enclave.declines(&format!("{store} --backup ../a"), 2, "a backup's name");
    enclave.declines(&format!("{store} --backup {}", "a".repeat(300)), 2, "a backup's name");
    enclave.declines(&format!("{store} --backup db"), 6, "LOCKED");
    assert!(!scratch.path("a").exists());
    assert_eq!(enclave.cli("set a 1"), "OK");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn the_host_learns_of_tampering_and_nothing_of_the_clients() {
    let scratch = scratch();
    fs::write(scratch.path("password"), "secret-password").unwrap();
    let enclave =
        Enclave::start_with_driver(&scratch, "db", &format!("--metrics 127.0.0.1:0 {EMBEDDED}"));
    let get = |path| get(enclave.host(), path);
    eventually(|| get("/health") == (503, "WaitingForOwner\n".into()));
    enclave.provision(&format!("{CREATE} --client-password-file password"));
    eventually(|| get("/health").0 == 200 && get("/writer").0 == 200);

    let mut client = enclave.client();
    client.expect(
        "AUTH secret-user secret-guess => -WRONGPASS
         AUTH secret-password => +OK
         SET secret-key secret-value => +OK",
    );
    let task = |words| enclave.attest(&format!("{OWNER} --pin pin.pem {words}"));
    scratch.ok(&task("--compact"));
    for table in
        scratch.files("db").iter().filter(|file| file.extension() == Some("table".as_ref()))
    {
        let bytes = fs::read(table).unwrap();
        fs::write(table, vec![0; bytes.len()]).unwrap();
    }
    scratch.fails(&task("--verify"), 4, "TAMPERED");

    eventually(|| get("/health") == (503, "Tampered\n".into()));
    let (_, metrics) = get("/metrics");
    assert!(
        metrics.contains("sealstone_alarm 1")
            && metrics.contains("sealstone_failed_logins_total 1")
    );
    assert!(!metrics.contains("commands_total") && !metrics.contains("error_replies"));
    let log = enclave.log();
    assert!(log.contains("ERROR sealstone::server: the store has been tampered with"), "{log}");
    assert!(!log.contains("secret") && !metrics.contains("secret"), "{log}");
}

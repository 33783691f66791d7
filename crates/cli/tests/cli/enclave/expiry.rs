//! The clock by which the enclave's keys expire is its owner's choice.

use std::fs;

use sealstone_testkit::eventually;
use sealstone_testkit::services::{Proxy, VaultServer};

use super::harness::{CREATE, EMBEDDED, Enclave, OWNER, scratch, scratch_with_etcd};

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn nothing_expires_until_the_owner_accepts_the_hosts_clock() {
    let scratch = scratch();
    let enclave = Enclave::start_with_driver(&scratch, "db", EMBEDDED);
    enclave.provision(CREATE);
    for words in ["set a 1 ex 100", "setex a 100 1", "set a 1 pxat 99999999999999"] {
        assert!(enclave.cli(words).contains("--accept-host-clock"), "{words}");
    }
    assert_eq!(enclave.cli("exists a"), "0");
    enclave.declines("--client-ca ca.pem --pin pin.pem --reset-time", 2, "no clock");

    enclave.provision("--client-ca ca.pem --accept-host-clock --reset-time");
    let mut client = enclave.client();
    client.expect("SET short 1 PX 200 => +OK \n SADD long a => :1 \n EXPIRE long 1000 => :1");
    eventually(|| client.call("EXISTS short") == ":0");
    enclave.declines("--client-ca ca.pem --pin pin.pem", 2, "would leave it without one");
    let expect = format!("--expect {}", enclave.cli("sealstone.heartbeat"));
    drop(enclave);

    let enclave = Enclave::start_with_driver(&scratch, "db", EMBEDDED);
    enclave.refuses(&format!("--client-ca ca.pem {expect}"), 2, "would leave it without one");
    enclave.provision(&expect);
    assert!((500..=1000).contains(&enclave.cli("ttl long").parse().unwrap()));
}

#[test]
#[ignore = "needs an SGX image, etcd and Vault: cargo xtask enclave-test"]
fn a_trusted_clock_is_asked_at_each_start_and_an_old_annex_brings_no_other_back() {
    let (_etcd, mut scratch, anchors) = scratch_with_etcd();
    let vault = VaultServer::start();
    let proxy = Proxy::new(vault.port, Default::default());
    scratch.set_variables([scratch.variables(), vault.variables()].concat());
    scratch.set_variable("VAULT_ADDR", format!("https://127.0.0.1:{}", proxy.port));
    let anchor = format!("--anchor {anchors}/db");
    let start = || Enclave::start_with_driver(&scratch, "db", EMBEDDED);

    let enclave = start();
    let no_clock = enclave.attest(&format!("{OWNER} {CREATE} {anchor} --trusted-clock anchor"));
    scratch.fails(&no_clock, 2, "etcd cannot be a trusted clock");
    enclave.provision(&format!("{CREATE} {anchor} --accept-host-clock"));
    scratch.copy("db", "earlier");
    enclave
        .provision(&format!("--client-ca ca.pem {anchor} --trusted-clock vault --clock-slack 2s"));
    assert_eq!([enclave.cli("set short 1 px 100"), enclave.cli("set long 1 ex 1000")], ["OK"; 2]);
    eventually(|| enclave.cli("exists short") == "0");
    drop(enclave);

    let enclave = start();
    assert_eq!(enclave.cli("get long"), "1");
    proxy.partition(true);
    eventually(|| enclave.cli("get long").contains("the trusted clock gives no reading"));
    proxy.partition(false);
    drop(enclave);

    let annex = |folder| {
        let files = scratch.files(folder).into_iter();
        Vec::from_iter(files.filter(|file| file.to_string_lossy().contains(".annex-")))
    };
    annex("db").iter().for_each(|file| fs::remove_file(file).unwrap());
    for file in annex("earlier") {
        fs::copy(&file, scratch.path("db").join(file.file_name().unwrap())).unwrap();
    }
    let contents =
        || Vec::from_iter(scratch.files("db").iter().map(|file| fs::read(file).unwrap()));
    let before = contents();
    start().refuses("", 2, "not those in its annex");
    assert!(contents() == before, "the store was opened for writing");
}

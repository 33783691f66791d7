//! The enclave's files and clients, over rings and under Fortanix's own runner.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use sealstone_testkit::eventually;
use sealstone_testkit::resp::request;
use sealstone_testkit::services::{EtcdServer, Proxy, program};

use super::harness::{CREATE, EMBEDDED, Enclave, OWNER, STOCK_RUNNER, scratch};

/// Several times what the caches of the test image hold would take too long, so a restart empties them.
const ENTRIES: usize = 20_000;
const PIPELINE: usize = 200;

fn value(number: usize) -> String {
    format!("{number:01000}")
}

/// Sends a request for each entry, in an order that follows no block.
fn for_each_entry(enclave: &Enclave, exchange: impl Fn(usize) -> (String, String)) {
    let mut client = enclave.client();
    let numbers = Vec::from_iter((0..ENTRIES).map(|index| index * 7919 % ENTRIES));
    for batch in numbers.chunks(PIPELINE) {
        let (requests, replies): (Vec<_>, Vec<_>) =
            batch.iter().map(|number| exchange(*number)).unzip();
        client.send(&Vec::from_iter(requests.iter().flat_map(|words| request(words.split(' ')))));
        assert!(replies.iter().all(|expected| client.reply() == *expected));
    }
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn one_store_serves_under_either_runner_and_a_pipeline_takes_few_exits() {
    let scratch = scratch();
    let enclave = Enclave::start_with_driver(&scratch, "db", EMBEDDED);
    enclave.provision(CREATE);
    for_each_entry(&enclave, |number| (format!("SET {number} {}", value(number)), "+OK".into()));
    scratch.ok(&enclave.attest(&format!("{OWNER} --pin pin.pem --compact")));
    let expect = format!("--expect {}", enclave.cli("sealstone.heartbeat"));
    drop(enclave);

    for runner in [STOCK_RUNNER, EMBEDDED] {
        let enclave = Enclave::start_with_driver(&scratch, "db", runner);
        enclave.provision(&expect);
        let before = enclave.counts().exits;
        for_each_entry(&enclave, |number| (format!("GET {number}"), value(number)));
        // Reading its 5,000 blocks one by one would take at least 10,000.
        let exits = enclave.counts().exits - before;
        assert!(exits < ENTRIES as u64 / 4, "{runner}: {exits}");
        scratch.check_redis_clients(&enclave.address, "pin.pem");
    }
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn it_has_the_data_types_and_says_that_it_has_no_lua() {
    let scratch = scratch();
    let enclave = Enclave::start_with_driver(&scratch, "db", EMBEDDED);
    enclave.provision(CREATE);
    let mut waiter = enclave.client();
    waiter.send(&request(["BLPOP", "jobs", "0"]));
    enclave.client().expect(
        "HSET user name Ada => :1
         HGETALL user => [name Ada]
         SADD set a b => :2
         ZADD scores 2 b 1 a => :2
         ZRANGE scores 0 -1 => [a b]
         XADD stream 1-1 field value => 1-1
         BLPOP nothing 0.01 => *-1
         RPUSH jobs first => :1
         SELECT 3 => +OK
         EXISTS user => :0
         EVAL return 0 => -ERR this server runs in an SGX enclave, which has no Lua",
    );
    assert_eq!(waiter.reply(), "[jobs first]");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn the_runners_input_stays_open_so_that_it_does_not_spin() {
    let scratch = scratch();
    let enclave = Enclave::start_with_driver(&scratch, "db", STOCK_RUNNER);
    enclave.provision(CREATE);

    let status = fs::read_to_string(format!("/proc/{}/status", enclave.process_id())).unwrap();
    let host = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim();
    let input = fs::read_link(format!("/proc/{}/fd/0", enclave.process_id())).unwrap();
    let mut of_host = fs::read_dir(format!("/proc/{host}/fd")).unwrap();
    assert!(
        of_host.any(|file| fs::read_link(file.unwrap().path()).is_ok_and(|file| file == input))
    );
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn strangers_that_are_silent_or_stop_in_the_handshake_keep_no_client_out() {
    let scratch = scratch();
    let enclave = Enclave::start_with_driver(&scratch, "db", EMBEDDED);
    enclave.provision(CREATE);
    let mut earlier = enclave.client();
    earlier.expect("SET a 1 => +OK");

    // The test image has 128 places.
    let connect = |_| TcpStream::connect(&enclave.address).unwrap();
    let strangers = Vec::from_iter((0..400).map(connect));
    for mut stranger in &strangers[..200] {
        stranger.write_all(&[22, 3, 1]).unwrap();
    }
    eventually(|| earlier.call("INFO clients").contains("connected_clients:128"));
    enclave.client().expect("GET a => 1");
}

#[test]
#[ignore = "needs an SGX image and etcd: cargo xtask enclave-test"]
fn an_anchor_that_hangs_fails_a_commit_and_serves_again_later() {
    let etcd = EtcdServer::start();
    let proxy = Proxy::new(etcd.port, Default::default());
    let mut scratch = scratch();
    scratch.set_variables(etcd.variables());
    let enclave = Enclave::start_with_driver(&scratch, "db", EMBEDDED);
    enclave.provision(&format!("{CREATE} --anchor etcd://127.0.0.1:{}/anchors/db", proxy.port));
    let mut client = enclave.client();
    client.expect("SET a 1 => +OK");

    proxy.partition(true);
    let reply = client.call("SET b 1");
    assert!(reply.starts_with("-INDETERMINATE") || reply.starts_with("-UNAVAILABLE"), "{reply}");
    proxy.partition(false);
    eventually(|| client.call("SET b 2") == "+OK");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn its_tls_uses_the_instructions_for_aes_and_carryless_multiplication() {
    let scratch = scratch();
    for (extension, instruction) in [("aes", "esenc"), ("clmul", "clmulqdq")] {
        let enclave = Enclave::start(&scratch, "db", &format!("--without {extension}"));
        let ping = |suite| {
            let words = format!(
                "--insecure --cert owner.pem --key owner.key --tls-ciphersuites {suite} ping"
            );
            scratch.redis_cli(&enclave.address, "ca.pem", &words)
        };
        assert!(ping("TLS_CHACHA20_POLY1305_SHA256").contains("waiting for its owner"));
        ping("TLS_AES_256_GCM_SHA384");
        eventually(|| {
            enclave.log().contains("this CPU lacks") && enclave.log().contains(instruction)
        });
    }
}

#[test]
#[ignore = "needs the command with Fortanix's runner: cargo xtask enclave-test"]
fn with_the_runner_linked_in_randomness_does_not_come_from_the_vdso() {
    let scratch = scratch();
    let mut keygen = program("sealstone");
    let said = scratch.output(keygen.args(["keygen", "new-key"]).env("LD_DEBUG", "bindings")).text;
    let bindings = Vec::from_iter(said.lines().filter(|line| line.contains("`getrandom'")));
    assert!(
        !bindings.is_empty() && bindings.iter().all(|line| !line.contains("vdso")),
        "{bindings:?}"
    );
}

//! Passwords, permissions, TLS and clusters.

use std::fs;

use sealstone_testkit::services::{RedisServer, free_ports};

use super::{import_from, run};
use crate::Scratch;

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn it_logs_in_and_needs_only_the_permissions_that_the_manual_names() {
    let [port] = free_ports();
    let redis = RedisServer::start(&format!("--port {port}"));
    run(
        &redis,
        "SET fruit plum
         XGROUP CREATE events readers $ MKSTREAM
         ACL SETUSER copier on >se@same ~* +@read +@transaction +select +info +time
         ACL SETUSER limited on >se@same ~* +@all -getrange -xinfo
         CONFIG SET requirepass open",
    );
    let scratch = Scratch::new();
    let import = |credentials: &str| format!("import data redis://{credentials}127.0.0.1:{port}");
    scratch.fails(&import(""), 2, "needs a password");
    scratch.fails(&import("copier:wrong@"), 2, "check the user and the password");
    scratch.fails(&import("limited:se%40same@"), 2, "NOPERM");
    assert!(!scratch.path("data").exists());

    assert_eq!(scratch.json(&import(":open@"))["imported"], 2);
    fs::write(scratch.path("password"), "\u{feff}se@same\r\n").unwrap();
    let with_file = format!("{} --server-password-file password", import("copier@"));
    assert_eq!(scratch.json(&with_file)["imported"], 2);
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn it_checks_the_servers_certificate_and_shows_its_own() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let mut scratch = Scratch::with_pki();
        let [port] = free_ports();
        let redis = RedisServer::start(&format!(
            "--tls-port {port} --tls-protocols {version} --tls-cert-file {folder}/server.pem \
             --tls-key-file {folder}/server.key --tls-ca-cert-file {folder}/ca.pem",
            folder = scratch.dir().display()
        ));
        run(&redis, "SET fruit plum");

        let import = format!("import data rediss://127.0.0.1:{port}");
        let identified = format!("{import} --client-cert client.pem --client-key client.key");
        scratch.fails(&identified, 6, "UnknownIssuer");
        scratch.fails(&format!("{import} --server-ca ca.pem"), 6, "cannot talk to");
        scratch.fails(&import.replace("rediss", "redis"), 6, "cannot talk to");
        let misnamed = identified.replace("127.0.0.1", "localhost");
        scratch.fails(&format!("{misnamed} --server-ca ca.pem"), 6, "not valid for name");
        assert!(!scratch.path("data").exists());

        scratch.ok(&format!("{identified} --server-ca ca.pem"));
        assert_eq!(scratch.ok("get data fruit"), "plum\n");
        // This variable replaces the system's authorities.
        scratch.set_variable("SSL_CERT_FILE", "ca.pem");
        scratch.ok(&identified);
    }
}

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn a_node_of_a_cluster_is_refused() {
    let [port] = free_ports();
    let redis = RedisServer::start(&format!("--cluster-enabled yes --cluster-port {port}"));
    let scratch = Scratch::new();
    scratch.fails(&import_from(&redis), 2, "node of a cluster");
    assert!(!scratch.path("data").exists());
}

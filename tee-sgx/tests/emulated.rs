//! The backend inside a real SGX image, under the emulating runner.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Output};
use std::sync::{Arc, Mutex};

use sealstone::platform::{HeapMemory, HostMemory, SecretKey};
use sealstone::tee::{Attester, Evidence, Tee, Verifier};
use sealstone::{ErrorKind, KeyProvider, KeySlot, MemoryStorage, Result};
use sealstone_sgx::SgxVerifier;
use sealstone_testkit::refusal;
use sealstone_testkit::services::{enclave_file, start_probe};
use sealstone_testkit::tee::{Subject, check_backend};
use sha2::{Digest, Sha256};

/// Passes each call on to the backend in a running image of `enclave/examples/probe.rs`.
struct Probe {
    process: Mutex<Child>,
    /// Where the runner puts its test root and collateral.
    folder: tempfile::TempDir,
}

impl Probe {
    fn start(command: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = start_probe(command, MemoryStorage::new(), folder.path());
        Self { process: Mutex::new(process), folder }
    }

    fn call(&self, name: &str, arguments: &[&[u8]]) -> Vec<Vec<u8>> {
        let mut process = self.process.lock().unwrap();
        let arguments: Vec<_> = arguments.iter().map(hex::encode).collect();
        writeln!(process.stdin.as_mut().unwrap(), "{name} {}", arguments.join(" ")).unwrap();

        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the probe has ended");
        line.split_whitespace().map(|word| hex::decode(word).unwrap()).collect()
    }

    fn call_with_slot(&self, name: &str, slot: &KeySlot, context: &[u8]) -> Option<Vec<u8>> {
        self.call(name, &[slot.kind().as_bytes(), slot.parameters(), slot.wrapped(), context]).pop()
    }

    /// Reads one of the runner's files.
    fn read(&self, name: &str) -> Vec<u8> {
        // Once the probe has answered a call, the runner has written them.
        self.attest(&[0; 64]).unwrap();
        fs::read(self.folder.path().join(name)).unwrap()
    }
}

impl KeyProvider for Probe {
    fn wrap(&self, store_key: &SecretKey, context: &[u8]) -> Result<KeySlot> {
        let parts = self.call("wrap", &[store_key.expose(), context]);
        KeySlot::new(str::from_utf8(&parts[0]).unwrap(), &parts[1], &parts[2])
    }

    fn unwrap(&self, slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        let key = self.call_with_slot("unwrap", slot, context);
        Ok(key.map(|key| SecretKey::from_bytes(&key.try_into().unwrap())))
    }
}

impl Attester for Probe {
    fn attest(&self, user_data: &[u8; 64]) -> Result<Evidence> {
        let [format, report] = self.call("attest", &[user_data]).try_into().unwrap();
        Ok(Evidence::new(String::from_utf8(format).unwrap(), report, Vec::new()))
    }
}

impl Tee for Probe {
    fn host_memory(&self) -> Arc<dyn HostMemory> {
        Arc::new(HeapMemory)
    }

    fn is_outdated(&self, slot: &KeySlot) -> bool {
        self.call_with_slot("outdated", slot, b"") == Some(vec![1])
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let process = self.process.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        if process.kill().is_ok() {
            let _ = process.wait();
        }
    }
}

struct Finished {
    succeeded: bool,
    stderr: String,
}

fn run(command: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let Output { status, stderr, .. } =
        start_probe(command, MemoryStorage::new(), folder.path()).wait_with_output().unwrap();
    Finished { succeeded: status.success(), stderr: String::from_utf8(stderr).unwrap() }
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn enclave_is_a_backend() {
    check_backend(&|machine| {
        let image = format!("probe-{}.sgxs", machine.code);
        let debug = if machine.is_debug { "--debug" } else { "" };
        let tee = Probe::start(&format!(
            "--cpu {} --security-version {} {debug} {image} answer",
            machine.cpu, machine.version
        ));
        let verifier =
            SgxVerifier::new(tee.read("collateral.json")).unwrap().test_root(tee.read("root.der"));
        let measurement = Sha256::digest(fs::read(enclave_file(&image)).unwrap()).to_vec();
        Subject { tee: Box::new(tee), verifier: Box::new(verifier), measurement }
    });
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn enclave_quotes_are_refused_under_intels_root() {
    let tee = Probe::start("probe-0.sgxs answer");
    let verifier = SgxVerifier::new(tee.read("collateral.json")).unwrap();
    assert_eq!(refusal(verifier.claims(&tee.attest(&[0; 64]).unwrap())), ErrorKind::Untrusted);
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn enclave_of_the_same_signer_inherits_and_none_before_it_does() {
    let id = |signer: &str| hex::encode(Sha256::digest([signer.as_bytes(), &[0; 383]].concat()));
    let start = |signer, options| {
        Probe::start(&format!("--signer {signer} {options} answer {}", id(signer)))
    };
    let slot = start("a", "--security-version 1 probe-0.sgxs")
        .wrap(&SecretKey::generate().unwrap(), b"store")
        .unwrap();
    for (signer, options, opens, is_outdated) in [
        ("a", "--security-version 1 probe-1.sgxs", true, false),
        ("a", "--security-version 2 probe-1.sgxs", true, true),
        ("a", "--security-version 1 --cpu-version 2 probe-0.sgxs", true, true),
        ("a", "--security-version 1 --cpu-version 0 probe-0.sgxs", false, false),
        ("a", "--security-version 0 probe-0.sgxs", false, false),
        ("b", "--security-version 1 probe-0.sgxs", false, false),
    ] {
        let tee = start(signer, options);
        assert_eq!(tee.unwrap(&slot, b"store").unwrap().is_some(), opens, "{options}");
        assert_eq!(tee.is_outdated(&slot), is_outdated, "{options}");
    }
    let Finished { succeeded, stderr } =
        run(&format!("--signer b probe-0.sgxs answer {}", id("a")));
    assert!(!succeeded && stderr.contains("built for another signer"), "{stderr}");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn enclave_faults_on_a_forbidden_instruction() {
    let Finished { succeeded, stderr } = run("probe-0.sgxs rdtsc");
    assert!(
        !succeeded && stderr.contains("forbids Rdtsc") && !stderr.contains("cycles"),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn enclave_is_not_left_for_a_cached_get() {
    let [few, many] = [1000, 101_000].map(|gets| {
        let Finished { succeeded, stderr } =
            run(&format!("--count-usercalls probe-1.sgxs get {gets}"));
        assert!(succeeded, "{stderr}");
        stderr.trim().strip_prefix("usercalls: ").unwrap().parse::<u64>().unwrap()
    });
    // How the host's replies are cut into reads can differ a little.
    assert!(few > 100 && few.abs_diff(many) < 100, "{few} and {many}");
}

#[test]
#[ignore = "needs an SGX image: cargo xtask enclave-test"]
fn enclave_seals_with_the_instructions_for_aes_and_carryless_multiplication() {
    for (extension, instruction) in [("aes", "esenc"), ("clmul", "clmulqdq")] {
        let Finished { succeeded, stderr } =
            run(&format!("--without {extension} probe-1.sgxs get 1"));
        assert!(
            !succeeded && stderr.contains("this CPU lacks") && stderr.contains(instruction),
            "{stderr}"
        );
    }
}

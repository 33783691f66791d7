//! Starts the enclave beside `sealstone host`, and talks to it as its owner and as a client.

use std::fs;

use sealstone::tee::Policy;
use sealstone::tee::sgx::SgxVerifier;
use sealstone_server::Attested;
use sealstone_testkit::resp::Client;
use sealstone_testkit::services::{
    Counts, EtcdServer, Process, TlsStream, connect_tls, emulate_sgx, enclave_file, program,
};

use crate::redis::IDENTITY;
use crate::scratch::Scratch;

pub const OWNER: &str = "--owner-cert owner.pem --owner-key owner.key";
pub const CREATE: &str = "--create --client-ca ca.pem --recovery-key-file key";
pub const ROLL_BACK: &str = "--accept-rollback --client-ca ca.pem --recovery-key-file key";

/// The two ways to run an image on hardware, as the last arguments of `host`.
pub const EMBEDDED: &str = "--image signed.sgxs";
pub const STOCK_RUNNER: &str = "-- ./ftxsgx-runner signed.sgxs";

pub struct Enclave<'a> {
    scratch: &'a Scratch,
    /// The file with the measurement that the owner expects.
    pub measurement_file: String,
    host: Option<Process>,
    pub address: String,
}

pub fn scratch() -> Scratch {
    let scratch = Scratch::with_pki();
    let runner = program("sealstone-sgx-runner").get_program().into();
    let files = [
        "owner.pem",
        "owner.key",
        "sealstone.sgxs",
        "sealstone.measurement",
        "notary.sgxs",
        "notary.sig",
    ]
    .map(|name| (enclave_file(name), name));
    // The emulating runner would take a signature beside the image, in place of its own options.
    let others = [
        (runner, "runner"),
        (program("ftxsgx-runner").get_program().into(), "ftxsgx-runner"),
        (enclave_file("sealstone.sgxs"), "signed.sgxs"),
        (enclave_file("sealstone.sig"), "signed.sig"),
    ];
    for (path, name) in files.into_iter().chain(others) {
        std::os::unix::fs::symlink(path, scratch.path(name)).unwrap();
    }
    scratch
}

pub fn store_of(heartbeat: &str) -> &str {
    heartbeat.split(':').nth(1).unwrap()
}

/// The string is the URL to which an anchor's name is appended.
pub fn scratch_with_etcd() -> (EtcdServer, Scratch, String) {
    let etcd = EtcdServer::start();
    let mut scratch = scratch();
    scratch.set_variables(etcd.variables());
    let anchors = format!("etcd://127.0.0.1:{}/anchors", etcd.port);
    (etcd, scratch, anchors)
}

impl<'a> Enclave<'a> {
    /// `options` are the runner's.
    pub fn start(scratch: &'a Scratch, folder: &str, options: &str) -> Self {
        Self::start_image(scratch, folder, &format!("{options} sealstone.sgxs"))
    }

    pub fn start_image(scratch: &'a Scratch, folder: &str, image: &str) -> Self {
        let words = format!(
            "host {folder} --listen 127.0.0.1:0 --aesm-socket aesm.socket -- ./runner --quotes . {image}"
        );
        let (host, address) = scratch.serve(&words);
        Self::of_host(scratch, host, address)
    }

    /// As on hardware, but with the emulated driver. `words` are the rest of the arguments of `host`.
    pub fn start_with_driver(scratch: &'a Scratch, folder: &str, words: &str) -> Self {
        let words = format!("host {folder} --listen 127.0.0.1:0 --aesm-socket aesm.socket {words}");
        // Only this build of the command has the feature `sgx-runner`.
        let mut command = program("sealstone");
        command.current_dir(scratch.dir()).args(words.split(' '));
        emulate_sgx(&mut command, scratch.dir());
        let (host, address) = Process::until_it_says(&mut command, scratch.dir(), "listening on ");
        Self::of_host(scratch, host, address)
    }

    fn of_host(scratch: &'a Scratch, host: Process, address: String) -> Self {
        Self {
            scratch,
            measurement_file: "sealstone.measurement".into(),
            host: Some(host),
            address,
        }
    }

    pub fn attest_as(&self, measurement: &str, words: &str) -> String {
        let trust = "--collateral collateral.json --test-root root.der";
        format!("attest {} {trust} --measurement {measurement} {words}", self.address)
    }

    /// The arguments of `sealstone attest` for this enclave, with `words` added.
    pub fn attest(&self, words: &str) -> String {
        self.attest_as(
            &fs::read_to_string(self.scratch.path(&self.measurement_file)).unwrap(),
            words,
        )
    }

    /// Provisions it as its owner, and returns the heartbeat.
    #[track_caller]
    pub fn provision(&self, words: &str) -> String {
        let said = self.scratch.ok(&self.attest(&format!("{OWNER} --pin pin.pem {words}")));
        said.split_once("heartbeat\t").unwrap().1.trim().into()
    }

    /// For a request that must be refused, after which the enclave serves nobody.
    #[track_caller]
    pub fn refuses(&self, words: &str, code: i32, finding: &str) {
        self.scratch.fails(&self.attest(&format!("{OWNER} {words}")), code, finding);
        // Even a client that pins nothing gets no further than its handshake.
        let said =
            self.scratch.redis_cli(&self.address, "ca.pem", &format!("{IDENTITY} --insecure ping"));
        assert!(said.starts_with("Error: ") || said.contains("SSL"), "{said}");
    }

    /// For a request that must be refused while the service goes on.
    #[track_caller]
    pub fn declines(&self, words: &str, code: i32, finding: &str) {
        self.scratch.fails(&self.attest(&format!("{OWNER} {words}")), code, finding);
    }

    /// A connection of the owner's, for requests that `attest` would not send in that way.
    pub fn connect(&self) -> Attested {
        let read = |name| fs::read(self.scratch.path(name)).unwrap();
        let verifier = SgxVerifier::new(read("collateral.json")).unwrap();
        let verifier = verifier.test_root(&read("root.der")[..]);
        let policy = Policy::measurement(hex::decode(read("sealstone.measurement")).unwrap());
        let identity = ["owner.pem", "owner.key"].map(read);
        let identity = identity.each_ref().map(Vec::as_slice);
        Attested::connect(&self.address, &verifier, &policy, Some(identity)).unwrap()
    }

    /// What `redis-cli` prints for a client that trusts the pin.
    pub fn cli(&self, words: &str) -> String {
        self.scratch.redis_cli(&self.address, "pin.pem", &format!("{IDENTITY} {words}"))
    }

    /// A client that trusts the pin, and stays connected.
    pub fn client(&self) -> Client<TlsStream> {
        let [pin, certificate, key] = ["pin.pem", "client.pem", "client.key"]
            .map(|name| fs::read(self.scratch.path(name)).unwrap());
        Client::over(connect_tls(&self.address, &pin, [&certificate, &key]))
    }

    pub fn counts(&self) -> Counts {
        Counts::read(self.scratch.dir())
    }

    pub fn host(&self) -> &Process {
        self.host.as_ref().unwrap()
    }

    /// The process that it runs in, which the host has logged.
    pub fn process_id(&self) -> i32 {
        let log = self.log();
        log.split_once("runs in process ").unwrap().1.split(',').next().unwrap().parse().unwrap()
    }

    /// The certificate that it serves under.
    pub fn pin(&self) -> Vec<u8> {
        self.connect().certificate().into()
    }

    pub fn log(&self) -> String {
        self.host().log()
    }
}

impl Drop for Enclave<'_> {
    /// Kills the runner.
    fn drop(&mut self) {
        let log = self.log();
        let id = rustix::process::Pid::from_raw(self.process_id()).unwrap();
        if self.host.as_mut().unwrap().is_running() {
            let _ = rustix::process::kill_process(id, rustix::process::Signal::KILL);
        }
        if std::thread::panicking() {
            eprintln!("{log}");
        }
        if let Some(host) = self.host.take() {
            host.wait();
        }
    }
}

//! Redis's own programs, against `sealstone serve`.

use std::fs;
use std::process::Command;

use sealstone_testkit::services::program;

use crate::scratch::{Scratch, TLS};

/// The options with which `redis-cli` shows the client's certificate.
pub const IDENTITY: &str = "--cert client.pem --key client.key";

impl Scratch {
    /// What `redis-cli` prints, errors included.
    pub fn redis_cli(&self, address: &str, authority: &str, words: &str) -> String {
        self.output(&mut over_tls("redis-cli", address, authority, words)).text
    }

    /// Like [`Self::redis_cli`], with the file `input` on standard input.
    pub fn redis_cli_with_input(
        &self,
        address: &str,
        authority: &str,
        words: &str,
        input: &str,
    ) -> String {
        let mut command = over_tls("redis-cli", address, authority, words);
        command.stdin(fs::File::open(self.path(input)).unwrap());
        self.output(&mut command).text
    }

    /// Runs `redis-benchmark`, which must finish `tests` of its tests.
    #[track_caller]
    pub fn redis_benchmark(&self, address: &str, authority: &str, words: &str, tests: usize) {
        let words = format!("{IDENTITY} -q {words}");
        let output = self.output(&mut over_tls("redis-benchmark", address, authority, &words));
        assert!(output.is_success, "{}", output.text);
        assert_eq!(output.text.matches("requests per second").count(), tests, "{}", output.text);
    }

    /// Runs the three clients against a server whose certificate `authority` vouches for.
    pub fn check_redis_clients(&self, address: &str, authority: &str) {
        let cli = |words| self.redis_cli(address, authority, &format!("{IDENTITY} {words}"));
        assert_eq!(
            [cli("set fruit plum"), cli("-3 get fruit"), cli("--scan --pattern fr*")],
            ["OK", "plum", "fruit"]
        );

        self.redis_benchmark(
            address,
            authority,
            "-c 20 -P 10 -n 4000 -t ping,set,get,incr,mset",
            6,
        );
        assert!(cli("get counter:__rand_int__").parse::<u32>().unwrap() >= 4000);

        let script = include_str!("redis_py.py");
        let output = self.output(program("python3").args(["-c", script, address, authority]));
        assert!(output.is_success, "{}", output.text);

        assert!(self.redis_cli(address, authority, "get fruit").starts_with("NOAUTH"));
        let said =
            self.redis_cli(address, authority, "--cert stranger.pem --key stranger.key get fruit");
        assert!(!said.contains("plum") && said.contains("rror"), "{said}");
    }
}

fn over_tls(name: &str, address: &str, authority: &str, words: &str) -> Command {
    let (host, port) = address.split_once(':').unwrap();
    let mut command = program(name);
    command.args(["-h", host, "-p", port, "--tls", "--cacert", authority]).args(words.split(' '));
    command
}

#[test]
#[ignore = "needs Redis's clients: cargo xtask enclave-test"]
fn its_clients_work_over_tls() {
    let scratch = Scratch::with_pki();
    let (server, address) = scratch.serve(&format!("serve db {TLS} --client-ca ca.pem"));
    scratch.check_redis_clients(&address, "ca.pem");
    drop(server);

    fs::write(scratch.path("password"), "\u{feff}sesame\r\n").unwrap();
    let (_server, address) =
        scratch.serve(&format!("serve db {TLS} --client-password-file password"));
    assert!(scratch.redis_cli(&address, "ca.pem", "get fruit").starts_with("NOAUTH"));
    assert_eq!(
        scratch.redis_cli(&address, "ca.pem", "--no-auth-warning -a sesame get fruit"),
        "plum"
    );
}

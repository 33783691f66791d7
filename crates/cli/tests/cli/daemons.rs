//! The commands that keep running, under signals and with few descriptors.

use std::fs;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use sealstone_testkit::services::Process;

use crate::scratch::{Scratch, TLS};

impl Scratch {
    /// Runs the command from a shell, after `prelude`, until it prints `awaited`.
    pub fn launch(&self, prelude: &str, words: &str, awaited: &str) -> (Process, Pid) {
        let script = format!("echo $$ > pid; {prelude} \"$0\" --key-file key {words}");
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", env!("PATH")).envs(self.variables());
        shell.current_dir(self.dir()).args(["-c", &script, env!("CARGO_BIN_EXE_sealstone")]);
        let (process, _) = Process::until_it_says(&mut shell, self.dir(), awaited);
        (process, self.launched_pid())
    }

    /// The process of the last [`Self::launch`].
    pub fn launched_pid(&self) -> Pid {
        let pid = fs::read_to_string(self.path("pid")).unwrap().trim().parse().unwrap();
        Pid::from_raw(pid).unwrap()
    }
}

/// Whether SIGHUP is in `field` of the process's status, which is a set of signals.
#[cfg(target_os = "linux")]
fn has_hangup_in(field: &str, pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    u128::from_str_radix(mask.trim(), 16).unwrap() & 1 == 1
}

#[test]
#[cfg(target_os = "linux")]
fn under_nohup_no_command_that_keeps_running_heeds_a_hangup() {
    let mut scratch = Scratch::with_pki();
    // The worker does not call Vault until it has a job.
    scratch.set_variable("VAULT_ADDR", "http://127.0.0.1:1");
    scratch.set_variable("VAULT_TOKEN", "unused");
    scratch.ok("volume create disk --size 1M");
    let compactor = format!("compactor db {TLS} --client-ca ca.pem --courier vault://transit/jobs");
    for words in [
        "serve db --socket socket",
        "volume serve disk --socket socket",
        &compactor,
        &format!("host files --listen 127.0.0.1:0 -- {RUNNER}"),
    ] {
        let (process, pid) = scratch.launch("exec nohup", words, "listening");
        assert!(has_hangup_in("SigIgn:", pid), "{words}");
        kill_process(pid, Signal::HUP).unwrap();
        let status = process.terminate();
        assert_eq!(status.success(), words.contains("serve "), "{words}: {status}");
    }
}

/// A stand-in for an enclave's runner. It survives its own SIGHUP only if it has inherited that the
/// signal is ignored, and it ends when its host does.
const RUNNER: &str =
    "sh -c 'kill -HUP $$; echo listening; while kill -0 $PPID 2>/dev/null; do sleep 0.1; done'";

#[test]
#[cfg(target_os = "linux")]
fn without_nohup_a_hangup_closes_the_store() {
    let scratch = Scratch::new();
    // These tests may themselves run under nohup.
    let prelude = "exec env --default-signal=HUP";
    let words = "serve db --socket socket --durability buffered";
    let (server, pid) = scratch.launch(prelude, words, "listening");
    scratch.client().expect("SET a 1 => +OK");
    kill_process(pid, Signal::HUP).unwrap();
    assert!(server.wait().success());
    assert_eq!(scratch.ok("get db a"), "1\n");
}

#[test]
fn a_server_removes_only_its_own_socket() {
    let scratch = Scratch::new();
    let (old, _) = scratch.serve("serve old --socket socket");
    fs::rename(scratch.path("socket"), scratch.path("aside")).unwrap();
    let _new = scratch.serve("serve new --socket socket");
    assert!(old.terminate().success());
    scratch.client().expect("PING => +PONG");
}

#[test]
fn a_low_soft_limit_is_raised() {
    let scratch = Scratch::new();
    let words = "serve db --socket socket --max-connections 100";
    let (server, _) = scratch.launch("ulimit -Sn 64; exec", words, "listening");
    let mut clients = Vec::from_iter((0..100).map(|_| scratch.client()));
    for client in &mut clients {
        client.expect("PING => +PONG");
    }
    assert!(!server.log().contains("at most"), "{}", server.log());
}

#[test]
fn under_a_low_hard_limit_clients_are_turned_away_and_the_store_goes_on() {
    let scratch = Scratch::new();
    let words = "serve db --socket socket --write-buffer 1KiB";
    let (server, _) = scratch.launch("ulimit -n 64; exec", words, "listening");
    assert!(server.log().contains("at most 16 clients instead of 10000"), "{}", server.log());
    let mut writer = scratch.client();
    let mut idle = Vec::from_iter((0..70).map(|_| scratch.client()));
    for client in &mut idle[15..] {
        assert_eq!(client.reply(), "-ERR max number of clients reached");
    }
    for number in 0..100 {
        writer.expect(&format!("SET {number} {} => +OK", "v".repeat(1000)));
    }
    for number in 0..100 {
        writer.expect(&format!("STRLEN {number} => :1000"));
    }
}

#[test]
fn a_volume_and_a_host_keep_descriptors_back_too() {
    let scratch = Scratch::new();
    scratch.ok("volume create disk --size 1M");
    let words = "volume serve disk --socket socket";
    let (server, _) = scratch.launch("ulimit -n 32; exec", words, "listening");
    assert!(server.log().contains("at most 8 clients instead of 16"), "{}", server.log());
    let clients = [(); 9].map(|()| UnixStream::connect(scratch.path("socket")).unwrap());
    let mut greeted_count = 0;
    for mut client in &clients {
        greeted_count += client.read(&mut [0]).unwrap();
    }
    assert_eq!(greeted_count, 8);

    let words = format!("host files --listen 127.0.0.1:0 -- {RUNNER}");
    let (host, _) = scratch.launch("ulimit -n 512; exec nohup", &words, "listening");
    assert!(host.log().contains("at most 128 clients instead of 1024"), "{}", host.log());
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_takes_clients_again_after_it_ran_out_of_descriptors() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let scratch = Scratch::new();
    let (_server, pid) = scratch.launch("exec", "serve db --socket socket", "listening");
    let mut first = scratch.client();
    first.expect("PING => +PONG");
    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(Some(pid), Resource::Nofile, none).unwrap();
    // An `accept` that is already waiting may have its descriptor. The one after it fails.
    let mut waiting = [scratch.client(), scratch.client()];
    for _ in 0..100 {
        first.expect("PING => +PONG");
    }
    prlimit(Some(pid), Resource::Nofile, usual).unwrap();
    for client in &mut waiting {
        client.expect("PING => +PONG");
    }
}

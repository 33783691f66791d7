//! Unmodified Redis applications do their jobs on the server, and across its restarts. The scripts
//! in `applications/` drive them and check the results.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use sealstone::Db;
use sealstone_testkit::services::program;
use sealstone_testkit::{folder, key};

use crate::harness::Served;

fn python(script: &str) {
    run(program("applications/bin/python").arg(script));
}

fn node(script: &str) {
    run(program("applications/bin/node").arg(script));
}

/// Runs a script, and restarts the server whenever the script asks for that.
fn run(command: &mut Command) {
    let scratch = tempfile::tempdir().unwrap();
    let scratch = scratch.path();
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/services/applications");
    folder::write(scratch, &folder::image(&scripts));
    // Node.js looks for packages beside the script that imports them.
    let packages = program("applications/npm/node_modules");
    symlink(packages.get_program(), scratch.join("node_modules")).unwrap();

    let serve =
        || Served::start(Db::builder().open(scratch.join("store"), &key()).unwrap(), scratch);
    let mut served = serve();
    let log = scratch.join("log");
    command.current_dir(scratch).env("SERVER_SOCKET", &served.socket);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
    let mut child = command.spawn().unwrap();

    let mut restarts = 0;
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        if line.unwrap() == "restart the server" {
            drop(served);
            served = serve();
            restarts += 1;
            child.stdin.as_ref().unwrap().write_all(b"restarted\n").unwrap();
        }
    }
    assert!(child.wait().unwrap().success(), "{}", fs::read_to_string(log).unwrap());
    assert!(restarts > 0);
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn django_caches_values_and_pages() {
    python("django_cache.py");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn flask_keeps_sessions() {
    python("flask_sessions.py");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn limits_admits_exactly_the_limit() {
    python("rate_limits.py");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn the_lock_of_redis_py_has_one_owner() {
    python("redis_lock.py");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn rq_runs_jobs() {
    python("rq_queue.py");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn celery_runs_tasks() {
    python("celery_queue.py");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn express_keeps_sessions() {
    node("express_sessions.mjs");
}

#[test]
#[ignore = "needs the applications: cargo xtask services"]
fn bullmq_runs_jobs_and_flows() {
    node("bullmq_queue.mjs");
}

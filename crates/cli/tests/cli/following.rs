//! `changes --follow` beside writers, and the ways in which it ends.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use sealstone_testkit::eventually;
use sealstone_testkit::resp::Client;
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::services::Process;
use serde_json::Value;

use crate::changes::{cursor, with_feed};
use crate::scratch::Scratch;

const ROUNDS: usize = 4;
const COMMITS_PER_ROUND: usize = 100;
const COMMITS: usize = ROUNDS * COMMITS_PER_ROUND;

fn follow(scratch: &Scratch, since: &str) -> Process {
    let mut command = scratch.command(&format!("changes data --since {since} --follow --poll 5ms"));
    Process::start(&mut command, scratch.dir(), || true)
}

/// Commits the keys from 0 upwards, with flushes, restarts, crashes and key changes among them.
fn write_commits(scratch: &Scratch) {
    let value = "v".repeat(2000);
    for round in 0..ROUNDS {
        let (server, _) = scratch.serve("serve data --socket socket --write-buffer 64KiB");
        let mut client = Client::connect(&scratch.path("socket"));
        for number in round * COMMITS_PER_ROUND..(round + 1) * COMMITS_PER_ROUND {
            assert_eq!(client.call(&format!("MSET {number} {value} last {number}")), "+OK");
        }

        if round % 2 == 0 {
            drop(server);
            scratch.ok("key rotate data");
        } else {
            assert!(server.terminate().success());
            scratch.ok("reencrypt data");
        }
    }
}

fn whole_lines(text: &str) -> Vec<Value> {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[track_caller]
fn assert_has_each_commit_once(lines: &[Value]) {
    assert_eq!(lines.len(), COMMITS);
    for (number, line) in lines.iter().enumerate() {
        assert_eq!(line["changes"][0]["key"], number.to_string());
        assert_eq!(line["changes"][1]["value"], number.to_string());
    }
}

/// Waits until it has printed `bytes` or `lines`, and returns what it has printed.
fn output_of(follower: &mut Process, bytes: usize, lines: usize) -> String {
    eventually(|| {
        assert!(follower.is_running(), "{:?}", follower.log().lines().last());
        let log = follower.log();
        log.len() >= bytes || log.matches('\n').count() >= lines
    });
    follower.log()
}

#[test]
fn one_follower_outlasts_the_writers_restarts_flushes_and_key_changes() {
    let scratch = with_feed();
    let mut follower = follow(&scratch, &cursor(&scratch));
    write_commits(&scratch);

    assert_has_each_commit_once(&whole_lines(&output_of(&mut follower, usize::MAX, COMMITS)));
    assert!(follower.terminate().success());
}

#[test]
fn killed_at_random_and_restarted_from_its_last_whole_line_it_gives_each_commit_once() {
    for_each_seed(2, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let scratch = with_feed();
        let start = cursor(&scratch);
        let mut seen: Vec<Value> = Vec::new();

        thread::scope(|scope| {
            scope.spawn(|| write_commits(&scratch));
            while seen.len() < COMMITS {
                let since = seen.last().map_or(&*start, |line| line["cursor"].as_str().unwrap());
                let mut follower = follow(&scratch, since);
                let kill_at = random.usize(..60_000);
                let mut output = output_of(&mut follower, kill_at, COMMITS - seen.len());
                drop(follower);

                // The reader dies at the same point, which may be within a line.
                output.truncate(kill_at);
                seen.extend(whole_lines(&output));
            }
        });
        assert_has_each_commit_once(&seen);
        let last = seen[COMMITS - 1]["cursor"].as_str().unwrap();
        assert_eq!(scratch.ok(&format!("changes data --since {last}")), "");
    });
}

#[test]
fn a_follower_whose_key_is_revoked_exits_with_3_and_goes_on_with_the_new_one() {
    let scratch = with_feed();
    scratch.ok("keygen new.key");
    scratch.ok("put data a 1");
    let mut follower = follow(&scratch, "oldest");
    let seen = whole_lines(&output_of(&mut follower, usize::MAX, 1));

    scratch.ok("key rotate data --new-key-file new.key");
    scratch.ok("put data b 2 --key-file new.key");
    assert_eq!(follower.wait().code(), Some(3));
    let since = seen[0]["cursor"].as_str().unwrap();
    let rest = scratch.json(&format!("changes data --since {since} --key-file new.key"));
    assert_eq!(rest["changes"][0]["key"], "b");
}

/// Starts a follower on a pipe, and waits for the first of its output.
fn follow_on_pipe(scratch: &Scratch) -> Child {
    let mut child = scratch.command("changes data --since oldest --follow").spawn().unwrap();
    let mut output = BufReader::new(child.stdout.as_mut().unwrap());
    assert!(output.fill_buf().unwrap().starts_with(b"{\"cursor\":"));
    child
}

fn exit_code(mut child: Child) -> Option<i32> {
    eventually(|| child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn it_exits_with_0_at_a_signal_and_at_a_closed_pipe_without_another_commit() {
    let scratch = with_feed();
    scratch.ok("put data a 1");
    for signal in [Signal::INT, Signal::TERM] {
        let child = follow_on_pipe(&scratch);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(exit_code(child), Some(0));
    }

    let mut child = follow_on_pipe(&scratch);
    drop(child.stdout.take());
    assert_eq!(exit_code(child), Some(0));
}

#[test]
fn a_signal_ends_it_even_if_its_reader_has_stopped_reading() {
    let scratch = with_feed();
    assert_eq!(scratch.feed("put data a", &vec![b'v'; 4 << 20]).code, 0);
    let child = follow_on_pipe(&scratch);
    scratch.ok("put data b 2");

    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(exit_code(child), Some(6));
}

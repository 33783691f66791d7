//! Runs tiny races from end to end. They check that every engine finishes, and not how fast.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

struct Report {
    markdown: String,
    json: Value,
}

/// Runs one round, and checks that the saved results print as the race printed them.
fn race(name: &str, arguments: &str) -> Report {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let json = folder.join("results.json");
    let run = |json_option: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_sealstone-race"))
            .args(arguments.split(' '))
            .args(["--rounds", "1", "--folder"])
            .arg(&folder)
            .arg(json_option)
            .arg(&json)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let markdown = run("--json");
    let headings = |text: &str| -> Vec<String> {
        text.lines().filter(|line| line.starts_with('#')).map(String::from).collect()
    };
    assert_eq!(headings(&run("--saved")), headings(&markdown));
    Report { markdown, json: serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap() }
}

fn engine_count(results: &Value) -> usize {
    results["engines"].as_object().unwrap().len()
}

fn engine_counts(cases: &Value) -> Vec<usize> {
    cases.as_array().unwrap().iter().map(engine_count).collect()
}

#[test]
fn every_engine_gets_a_result() {
    let report =
        race("smoke", "--data 2000x100 --threads 1 --operations 200 --workloads readrandom");
    assert_eq!(engine_counts(&report.json["sections"][0]["workloads"]), [3, 3]);
    assert_eq!(report.json["churn"], Value::Array(Vec::new()));
}

#[test]
fn the_queue_runs_with_each_kind_of_delete_that_an_engine_has() {
    let report = race("queue", "--workloads queue --queue-jobs 50 --queue-backlogs 0,20");
    assert_eq!(engine_counts(&report.json["churn"][0]["queue"]), [3, 3, 2, 2]);
    assert_eq!(report.json["sections"], Value::Array(Vec::new()));
    assert!(!report.markdown.contains("%, cut off"), "{}", report.markdown);
}

#[test]
fn a_queue_that_is_cut_off_says_after_how_many_jobs() {
    let arguments =
        "--workloads queue --queue-jobs 1000000000 --queue-backlogs 5 --queue-limit 0.05";
    let report = race("cut-off", arguments);
    let jobs = &report.json["churn"][0]["queue"][0]["engines"]["rocksdb"][0]["finished_jobs"];
    let notice = format!("cut off after {jobs} jobs");
    assert!(report.markdown.contains(&notice), "{}", report.markdown);
}

#[test]
fn the_counter_runs_at_each_durability_that_an_engine_has() {
    let report = race("counter", "--workloads counter --counter-time 0.05");
    assert_eq!(engine_counts(&report.json["churn"][0]["counter"]), [3, 3, 3, 1]);
}

#[test]
fn the_space_at_rest_holds_at_least_the_live_data() {
    let arguments = "--workloads delete-heavy,large-values --data 2000x100 --large-live 1 \
                     --large-overwrite 4 --idle 0.1";
    let report = race("space", arguments);
    let delete_heavy = &report.json["churn"][0]["delete-heavy"][0];
    let large_values = &report.json["churn"][1]["large-values"];
    assert_eq!(engine_count(delete_heavy), 3);
    assert_eq!(engine_count(large_values), 4);

    let space = |rounds: &Value| rounds[0]["space_at_rest"]["total_bytes"].as_u64().unwrap();
    for rounds in delete_heavy["engines"].as_object().unwrap().values() {
        assert!(space(rounds) >= rounds[0]["live_bytes"].as_u64().unwrap());
    }
    for rounds in large_values["engines"].as_object().unwrap().values() {
        assert!(space(rounds) >= 1 << 20);
    }
}

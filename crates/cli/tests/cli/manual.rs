//! Runs the examples of `--help`, and the commands of the manual's pages that need no server.

use std::path::Path;
use std::process::Command;

use crate::Scratch;

fn run(script: &str) -> Scratch {
    let (scratch, programs) =
        (Scratch::new(), Path::new(env!("CARGO_BIN_EXE_sealstone")).parent().unwrap());
    let mut shell = Command::new("sh");
    shell.env_clear().env("PATH", format!("{}:{}", programs.display(), env!("PATH")));
    let output = shell
        .env("SEALSTONE_KEY_FILE", "key")
        .current_dir(&scratch.0)
        .args(["-exc", script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    scratch
}

/// Installing is left to `cargo xtask packages`.
fn commands_of(page: &str) -> String {
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let lines = blocks.flat_map(str::lines).filter(|line| !line.starts_with("cargo "));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_examples_in_the_help_run() {
    let lines =
        include_str!("../../src/examples.txt").lines().take_while(|line| !line.contains(" serve "));
    assert_eq!(run(&lines.collect::<Vec<_>>().join("\n")).ok("get rescued greeting"), "hello\n");
}

#[test]
fn the_commands_in_the_manual_run() {
    for page in [
        include_str!("../../../../docs/getting-started.md"),
        include_str!("../../../../docs/cli.md"),
        include_str!("../../../../docs/proofs.md"),
    ] {
        assert!(run(&commands_of(page)).path("data").is_dir());
    }
    let operations = commands_of(include_str!("../../../../docs/operations.md"));
    assert_eq!(run(&format!("sealstone put data a 1\n{operations}")).ok("get salvaged a"), "1\n");
}

#[test]
fn each_shell_gets_completions() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = scratch.ok(&format!("completions {shell}"));
        assert!(script.contains("reencrypt") && script.contains("key-file"), "{shell}");
    }
}

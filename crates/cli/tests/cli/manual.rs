//! Runs the examples of `--help`, and the shell commands of the manual.
//!
//! All the `sh` blocks of a page run as one script, in an empty directory. A block that needs a
//! server is marked `sh needs-server`, and is skipped.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Scratch;

/// Runs `script` in `scratch`, and returns what it printed. Every command must succeed.
fn run_script(scratch: &Scratch, script: &str) -> String {
    let program_folder = Path::new(env!("CARGO_BIN_EXE_sealstone")).parent().unwrap();
    let output = Command::new("sh")
        .env_clear()
        .env("PATH", format!("{}:{}", program_folder.display(), env!("PATH")))
        .env("SEALSTONE_KEY_FILE", "key")
        .current_dir(scratch.path("."))
        .args(["-exc", script])
        .output()
        .unwrap();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn read_page(name: &str) -> String {
    fs::read_to_string(manual_folder().join(name)).unwrap()
}

fn manual_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

/// The names of the pages for users, relative to the manual's folder.
fn page_names() -> Vec<String> {
    let mut names = vec!["getting-started.md".into(), "cli.md".into(), "server.md".into()];
    for folder in ["how-to", "reference"] {
        for entry in fs::read_dir(manual_folder().join(folder)).unwrap() {
            let file_name = entry.unwrap().file_name().into_string().unwrap();
            if file_name.ends_with(".md") {
                names.push(format!("{folder}/{file_name}"));
            }
        }
    }
    names
}

/// Leaves out `cargo` commands, because `cargo xtask packages` tests the installation.
fn script_of(page_name: &str) -> String {
    let page = read_page(page_name);
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let lines = blocks.flat_map(str::lines).filter(|line| !line.starts_with("cargo "));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_examples_in_the_help_run() {
    // The examples from the first `serve` onwards need a server.
    let examples = include_str!("../../src/examples.txt");
    let lines: Vec<_> = examples.lines().take_while(|line| !line.contains(" serve ")).collect();

    let scratch = Scratch::new();
    run_script(&scratch, &lines.join("\n"));
    assert_eq!(scratch.ok("get rescued greeting"), "hello\n");
}

#[test]
fn the_commands_in_the_manual_run() {
    for name in page_names() {
        let script = script_of(&name);
        if script.is_empty() {
            continue;
        }

        let scratch = Scratch::new();
        run_script(&scratch, &script);
        let has_store = scratch.path("data").is_dir();
        let has_volume = scratch.path("disk").is_file();
        assert!(has_store || has_volume, "{name} created neither a store nor a volume");
    }
}

#[test]
fn the_tutorial_shows_a_rollback_and_then_catches_it() {
    let output = run_script(&Scratch::new(), &script_of("getting-started.md"));
    assert!(output.ends_with("100\n0\nexit code 5\n"), "{output}");
}

#[test]
fn the_guides_to_backup_and_salvage_recover_the_data() {
    for (name, copy) in [("how-to/backup.md", "restored"), ("how-to/salvage.md", "salvaged")] {
        let scratch = Scratch::new();
        run_script(&scratch, &script_of(name));
        assert_eq!(scratch.ok(&format!("get {copy} greeting")), "hello\n", "{name}");
    }
}

#[test]
fn changing_the_servers_key_leaves_every_backup_a_key() {
    let scratch = Scratch::new();
    fs::copy(scratch.path("key"), scratch.path("store.key")).unwrap();
    scratch.ok("put data greeting hello");
    scratch.ok("backup data earlier");

    let page = read_page("how-to/operate-the-server.md");
    let (_, section) = page.split_once("## Change the server's key").unwrap();
    let recipe = section.split("```").nth(1).unwrap().strip_prefix("sh needs-server").unwrap();
    let recipe = recipe
        .replace("/etc/sealstone", ".")
        .replace("/var/lib/sealstone", ".")
        .replace("/var/backups/sealstone", "backups")
        .replace("chown sealstone", "test -f");
    run_script(&scratch, &recipe);

    scratch.fails("verify data", 3, "key");
    scratch.ok("restore backups/data new --key-file store.key");
    let retired = scratch.files("retired").pop().unwrap();
    scratch.ok(&format!("restore earlier old --key-file {}", retired.display()));
    let ran = scratch.feed("key rotate data --key-file store.key", b"");
    assert!(ran.err.contains("earlier backups open only with"), "{}", ran.err);
}

#[test]
fn every_page_with_rust_code_is_a_doctest() {
    let doctests = read_page("snippets.rs");
    for name in page_names() {
        if read_page(&name).contains("```rust") {
            assert!(doctests.contains(&format!("\"{name}\"")), "add {name} to docs/snippets.rs");
        }
    }
}

#[test]
fn each_shell_gets_completions() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = scratch.ok(&format!("completions {shell}"));
        assert!(script.contains("reencrypt") && script.contains("key-file"), "{shell}");
    }
}

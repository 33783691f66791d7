//! Checks what gets published, the way that its users meet it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, output, repository, run};

/// Any of these in the library's default build would be an asynchronous runtime, TLS or HTTP.
const HEAVY: [&str; 7] = ["tokio", "futures", "mio", "rustls", "openssl", "http", "hyper"];

/// The part that builds nothing but the documentation.
pub fn check() -> Result<()> {
    let tree =
        output(&mut cargo("tree --locked --package sealstone --edges normal,build --prefix none"))?;
    let heavy = tree.lines().find(|line| HEAVY.iter().any(|name| line.starts_with(name)));
    ensure!(heavy.is_none(), "the library's default build pulls in {heavy:?}");
    run(cargo("doc --locked --workspace --no-deps --all-features")
        .env("RUSTDOCFLAGS", "-Dwarnings"))?;
    package().map(drop)
}

/// Uses the last commit by its git URL, and the working tree as packages, all from outside the checkout.
pub fn try_out() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (folder, url) = (scratch.path(), format!("file://{}", repository().display()));
    let outside = |words: &str| {
        let mut command = cargo(words);
        command.current_dir(folder).env("CARGO_TARGET_DIR", repository().join("target/outside"));
        command
    };

    run(&mut outside("new --quiet --vcs none newcomer"))?;
    fs::write(folder.join("newcomer/src/main.rs"), readme_snippet()?)?;
    run(outside("add sealstone --git").arg(&url).current_dir(folder.join("newcomer")))?;
    run(outside("run").current_dir(folder.join("newcomer")))?;

    run(outside("install --debug sealstone-cli --root from-git --git").arg(&url))?;
    use_command(&folder.join("from-git"))?;

    let mut patches = String::from("[patch.crates-io]\n");
    for (name, archive) in package()? {
        fs::create_dir(folder.join(&name))?;
        run(Command::new("tar")
            .arg("-xzf")
            .arg(archive)
            .args(["--strip-components=1", "-C"])
            .arg(folder.join(&name)))?;
        patches += &format!("{name} = {{ path = {:?} }}\n", folder.join(&name));
    }
    fs::write(folder.join("patches.toml"), patches)?;
    run(&mut outside(
        "install --debug --path sealstone-cli --root from-packages --config patches.toml",
    ))?;
    use_command(&folder.join("from-packages"))?;
    // The command line is built on all the others.
    run(&mut outside(
        "build --all-features --manifest-path sealstone-notary/Cargo.toml --config patches.toml",
    ))
}

/// The name and the archive of each published crate.
fn package() -> Result<Vec<(String, PathBuf)>> {
    let metadata: serde_json::Value =
        serde_json::from_str(&output(&mut cargo("metadata --no-deps --format-version 1"))?)?;
    let published = metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|found| found["publish"].is_null());
    let names: Vec<_> = published.filter_map(|found| found["name"].as_str()).collect();
    let folder =
        Path::new(metadata["target_directory"].as_str().context("cargo names no target folder")?);
    run(cargo("package --quiet --no-verify --allow-dirty")
        .args(names.iter().flat_map(|name| ["--package", name])))?;
    let archive = |name| folder.join(format!("package/{name}-{}.crate", env!("CARGO_PKG_VERSION")));
    Ok(names.into_iter().map(|name| (name.into(), archive(name))).collect())
}

fn readme_snippet() -> Result<String> {
    let readme = fs::read_to_string(repository().join("README.md"))?;
    let block = readme.split("```").find(|block| block.starts_with("rust"));
    Ok(block
        .and_then(|block| block.split_once('\n'))
        .context("the README has no Rust snippet")?
        .1
        .into())
}

fn use_command(root: &Path) -> Result<()> {
    let sealstone = |words: &str| {
        output(
            Command::new(root.join("bin/sealstone"))
                .current_dir(root)
                .env_clear()
                .env("SEALSTONE_KEY_FILE", "key")
                .args(words.split(' ')),
        )
    };
    sealstone("keygen key").and_then(|_| sealstone("put data greeting hello"))?;
    ensure!(sealstone("get data greeting")? == "hello", "the command in {root:?} lost a value");
    Ok(())
}

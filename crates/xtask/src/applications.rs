//! Installs the Redis applications that the server's tests run, with their Python and Node.js.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{create_conda_prefix, install_once, run};

const FROM_CONDA: [&str; 3] = ["python=3.13", "pip", "nodejs=24"];

const FROM_PYPI: [&str; 8] = [
    "celery==5.7.0",
    "django==5.2.20",
    "flask==3.1.3",
    "flask-session==0.8.0",
    "kombu==5.7.0",
    "limits==5.8.0",
    "redis==8.2.1",
    "rq==3.1.0",
];

const FROM_NPM: [&str; 6] = [
    "bullmq@6.9.0",
    "connect-redis@11.0.0",
    "express@5.3.0",
    "express-session@1.19.0",
    "ioredis@6.2.0",
    "redis@6.4.0",
];

/// A folder that has the prefix `applications`. Its `bin` would hide the Python of Redis's client.
pub fn applications() -> Result<PathBuf> {
    // Other versions get another folder.
    let mut versions = DefaultHasher::new();
    (FROM_CONDA, FROM_PYPI, FROM_NPM).hash(&mut versions);

    install_once(&format!("applications-{:08x}", versions.finish() as u32), |folder| {
        let prefix = folder.join("applications");
        create_conda_prefix(&prefix, &FROM_CONDA)?;

        let mut pip = Command::new(prefix.join("bin/pip"));
        run(pip.args(["install", "--quiet", "--root-user-action=ignore"]).args(FROM_PYPI))?;

        // By itself, npm would run under the first `node` on the path.
        let mut npm = Command::new(prefix.join("bin/node"));
        npm.arg(prefix.join("bin/npm"));
        npm.args(["install", "--silent", "--no-audit", "--ignore-scripts", "--prefix"]);
        run(npm.arg(prefix.join("npm")).args(FROM_NPM))
    })
}

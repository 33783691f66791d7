//! A temporary folder in which tests run the `sealstone` binary.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sealstone::{Builder, Db, RootKey};
use sealstone_testkit::folder;
use sealstone_testkit::resp::Client;
use sealstone_testkit::services::{Pki, Process};
use serde_json::Value;

/// The options with which a server uses the certificate of [`Scratch::with_pki`].
pub const TLS: &str = "--listen 127.0.0.1:0 --tls-cert server.pem --tls-key server.key";

pub type Variables = Vec<(&'static str, String)>;

/// A folder with a key in the file `key`, and the only other environment variables that commands see.
pub struct Scratch(pub tempfile::TempDir, Variables);

/// What a command that has ended gave.
pub struct Ran {
    pub code: i32,
    pub out: Vec<u8>,
    pub err: String,
}

/// What another program gave.
pub struct ProgramOutput {
    pub is_success: bool,
    /// Its standard output and then its standard error, trimmed.
    pub text: String,
}

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self::without_key();
        scratch.ok("keygen key");
        scratch
    }

    pub fn without_key() -> Self {
        Self(tempfile::tempdir().unwrap(), Vec::new())
    }

    /// With the files of a `Pki`, and another authority's client in `stranger.pem` and `stranger.key`.
    pub fn with_pki() -> Self {
        let scratch = Self::new();
        let ours = Pki::generate();
        folder::write(scratch.dir(), &folder::image(ours.folder()));

        let theirs = Pki::generate();
        fs::write(scratch.path("stranger.pem"), theirs.read("client.pem")).unwrap();
        fs::write(scratch.path("stranger.key"), theirs.read("client.key")).unwrap();
        scratch
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn variables(&self) -> Variables {
        self.1.clone()
    }

    /// Replaces all the variables.
    pub fn set_variables(&mut self, variables: Variables) {
        self.1 = variables;
    }

    pub fn set_variable(&mut self, name: &'static str, value: impl Into<String>) {
        self.1.push((name, value.into()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    /// `words` are the arguments, separated by spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sealstone"));
        command.env_clear().envs(self.variables());
        command
            .current_dir(self.dir())
            .env("SEALSTONE_KEY_FILE", "key")
            .args(words.split(' ').filter(|word| !word.is_empty()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command with `input` on its standard input.
    pub fn feed(&self, words: &str, input: &[u8]) -> Ran {
        let mut child = self.command(words).spawn().unwrap();
        // A command that refuses its input need not read all of it.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let err = String::from_utf8(output.stderr).unwrap();
        Ran { code: output.status.code().unwrap(), out: output.stdout, err }
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        let ran = self.feed(words, b"");
        assert_eq!(ran.code, 0, "{words}: {}", ran.err);
        String::from_utf8(ran.out).unwrap()
    }

    /// Runs a command that must exit with `code`, and say `message` among other things.
    #[track_caller]
    pub fn fails(&self, words: &str, code: i32, message: &str) {
        let ran = self.feed(words, b"");
        assert!(ran.code == code && ran.err.contains(message), "{words}: {} {}", ran.code, ran.err);
    }

    /// Runs a command that must succeed with `--json`, and returns its one result.
    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{words} --json"))).unwrap()
    }

    /// Runs a command that must succeed, and returns its JSON Lines.
    #[track_caller]
    pub fn json_lines(&self, words: &str) -> Vec<Value> {
        self.ok(words).lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// Opens the store in `data` with the library.
    pub fn open_with(&self, builder: Builder) -> Db {
        builder.open(self.path("data"), &RootKey::from_file(self.path("key")).unwrap()).unwrap()
    }

    /// What `stats` says of one keyspace of the store in `data`.
    #[track_caller]
    pub fn keyspace_stats(&self, name: &str) -> Value {
        self.json(&format!("stats data --keyspace {name}"))["keyspaces"][0].take()
    }

    /// Runs another program in the folder.
    pub fn output(&self, command: &mut Command) -> ProgramOutput {
        let output = command.current_dir(self.dir()).output().unwrap();
        let bytes = [output.stdout, output.stderr].concat();
        let text = String::from_utf8_lossy(&bytes).trim().into();
        ProgramOutput { is_success: output.status.success(), text }
    }

    /// Starts a command that serves, and returns it with the last place that it listens on.
    pub fn serve(&self, words: &str) -> (Process, String) {
        Process::until_it_says(&mut self.command(words), self.dir(), "listening on ")
    }

    /// Connects to the server on the Unix socket `socket`.
    pub fn client(&self) -> Client {
        Client::connect(&self.path("socket"))
    }

    /// The path of one table of the store in `folder`.
    pub fn table(&self, folder: &str) -> PathBuf {
        let mut files = self.files(folder).into_iter();
        files.find(|path| path.extension() == Some("table".as_ref())).unwrap()
    }

    pub fn flip_table_bit(&self, folder: &str, at: usize) {
        let table = self.table(folder);
        let mut bytes = fs::read(&table).unwrap();
        bytes[at] ^= 1;
        fs::write(&table, bytes).unwrap();
    }

    /// Copies the regular files, and so leaves out a server's admin socket.
    pub fn copy(&self, from: &str, to: &str) {
        fs::create_dir(self.path(to)).unwrap();
        for file in self.files(from).into_iter().filter(|file| file.is_file()) {
            fs::copy(&file, self.path(to).join(file.file_name().unwrap())).unwrap();
        }
    }

    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

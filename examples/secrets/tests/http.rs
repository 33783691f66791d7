//! Runs the real service on a loopback port, and calls it over HTTP.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sealstone::{Db, ErrorKind, FileAnchor, KeyDirectory, RootKey};
use tempfile::TempDir;

struct Service {
    process: Child,
    address: String,
}

fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_secrets"));
    command.current_dir(folder).args(["data", "key", "trusted", "--listen", "127.0.0.1:0"]);
    command
}

fn folder_with_key() -> (TempDir, RootKey) {
    let folder = tempfile::tempdir().unwrap();
    let key = RootKey::generate().unwrap();
    key.save(folder.path().join("key")).unwrap();
    (folder, key)
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

impl Service {
    fn start(folder: &Path) -> Self {
        let mut process = command(folder).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: line.strip_prefix("listening on ").unwrap().into() }
    }

    fn call(&self, method: &str, path: &str, token: &str, body: &str) -> (u16, String) {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address));
        let request = request.header("authorization", format!("Bearer {token}")).body(body);
        let mut response = agent.new_agent().run(request.unwrap()).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    fn register(&self, name: &str) -> String {
        self.call("POST", &format!("/tenants/{name}"), "", "").1
    }

    /// The list of names as JSON, and the cursor.
    fn list(&self, token: &str) -> (String, String) {
        let reply = self.call("GET", "/secrets", token, "").1;
        let (names, cursor) = reply.rsplit_once(',').unwrap();
        (names[1..].into(), cursor.trim_matches(['"', ']']).into())
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}

#[test]
fn tenants_keep_their_own_secrets_across_a_clean_shutdown_and_a_rollback_is_refused() {
    let (folder, key) = folder_with_key();
    let path = folder.path();
    let mut service = Service::start(path);
    let [ada, other] = ["ada", "%C3%A9.a"].map(|name| service.register(name));
    assert_eq!(service.call("POST", "/tenants/ada", "", "").0, 409);
    assert_eq!(service.call("POST", "/tenants/default", "", "").0, 400);
    assert_eq!(service.call("PUT", "/secrets/door", &ada, "1843").0, 200);
    assert_eq!(service.call("PUT", "/secrets/a%00%2F%C3%A9", &other, "other").0, 200);
    assert_eq!(service.call("GET", "/secrets/door", &ada, ""), (200, "1843".into()));
    assert_eq!(service.call("GET", "/secrets/door", &other, "").0, 404);
    for wrong in ["guess", &ada[..ada.len() - 1]] {
        assert_eq!(service.call("GET", "/secrets/door", wrong, "").0, 401);
    }
    assert_eq!(service.list(&other).0, r#"["a\u0000/é"]"#);
    Db::builder().read_only(true).open(path.join("data"), &key).unwrap_err();
    copy_files(&path.join("data"), &path.join("old"));
    assert_eq!(service.call("DELETE", "/secrets/door", &ada, "").0, 200);

    // A request that is under way when the signal comes is still served.
    let mut slow = TcpStream::connect(&service.address).unwrap();
    let head = format!("authorization: Bearer {ada}\r\ncontent-length: 4\r\nexpect: 100-continue");
    write!(slow, "PUT /secrets/late HTTP/1.1\r\nhost: test\r\n{head}\r\n\r\n").unwrap();
    slow.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    service.terminate();
    slow.write_all(b"safe").unwrap();
    assert!(std::io::read_to_string(slow).unwrap().starts_with("HTTP/1.1 200"));
    assert!(service.process.wait().unwrap().success());
    let anchored = Db::builder().anchor(FileAnchor::new(path.join("trusted/anchor")));
    let closed = anchored.read_only(true).open(path.join("data"), &key).unwrap();
    assert_eq!(closed.open_report().replayed_operations, 0);
    drop(closed);

    let service = Service::start(path);
    assert_eq!(service.list(&ada).0, r#"["late"]"#);
    drop(service);

    fs::remove_dir_all(path.join("data")).unwrap();
    fs::rename(path.join("old"), path.join("data")).unwrap();
    let refused = command(path).output().unwrap();
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("rolled back"));
}

#[test]
fn a_session_expires_and_cannot_act_as_the_owner() {
    let (folder, _) = folder_with_key();
    let service = Service::start(folder.path());
    let owner = service.register("ada");
    let [live, expired] =
        ["/sessions/3600", "/sessions/0"].map(|path| service.call("POST", path, &owner, "").1);
    assert_eq!(service.call("PUT", "/secrets/door", &live, "1843").0, 200);
    assert_eq!(service.call("GET", "/secrets/door", &expired, "").0, 401);
    assert_eq!(service.call("POST", "/sessions/7200", &live, "").0, 403);
    assert_eq!(service.call("DELETE", "/tenant", &live, "").0, 403);
    assert_eq!(service.call("POST", &format!("/sessions/{}", u64::MAX), &owner, "").0, 400);
}

#[test]
fn a_watcher_is_answered_by_the_next_change_to_its_own_secrets() {
    let (folder, _) = folder_with_key();
    let service = Service::start(folder.path());
    let [ada, bob] = ["ada", "bob"].map(|name| service.register(name));
    let changes = format!("/changes/{}", service.list(&ada).1);
    let answer = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| service.call("GET", &changes, &ada, ""));
        service.call("PUT", "/secrets/door", &bob, "other");
        service.call("POST", "/sessions/3600", &ada, "");
        service.call("PUT", "/secrets/door", &ada, "1843");
        watcher.join().unwrap()
    });
    assert_eq!(answer, (200, service.list(&ada).1));
    assert_eq!(service.call("GET", "/changes/nonsense", &ada, "").0, 400);
}

#[test]
fn an_erased_tenant_is_gone_from_an_earlier_copy_too() {
    let (folder, key) = folder_with_key();
    let path = folder.path();
    let service = Service::start(path);
    let [ada, bob] = ["ada", "bob"].map(|name| service.register(name));
    for token in [&ada, &bob] {
        service.call("PUT", "/secrets/door", token, "1843");
    }
    copy_files(&path.join("data"), &path.join("copy"));
    fs::copy(path.join("trusted/anchor"), path.join("anchor of copy")).unwrap();
    assert_eq!(service.call("DELETE", "/tenant", &ada, "").0, 200);
    assert_eq!(service.call("GET", "/secrets/door", &ada, "").0, 410);
    assert_eq!(service.call("GET", "/secrets/door", &bob, "").0, 200);

    let builder = Db::builder()
        .anchor(FileAnchor::new(path.join("anchor of copy")))
        .keyspace_secrets(KeyDirectory::open(path.join("trusted/keys"), &key).unwrap());
    let copy = builder.read_only(true).open(path.join("copy"), &key).unwrap();
    assert_eq!(copy.keyspace("ada").unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(copy.keyspace("bob").unwrap().get("secret/door").unwrap().unwrap(), "1843");
}

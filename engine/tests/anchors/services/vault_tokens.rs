//! Tokens that expire, logins and rate limits, in a real Vault.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sealstone::{Anchor, ConnectionOptions, ErrorKind, Vault, VaultLogin};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::services::{Gateway, Pod, Reply, VaultServer};
use sealstone_testkit::{assert_refused, eventually};
use serde_json::{Value, json};

use crate::anchors::support::{anchored, open};
use crate::warnings::warnings;

/// Passes requests on to Vault, and keeps the path and the status of each.
struct Recorder {
    gateway: Gateway,
    answers: Arc<Mutex<Vec<(String, u16)>>>,
}

impl Recorder {
    fn before(server: &VaultServer) -> Self {
        let port = server.plain_port;
        let answers = Arc::<Mutex<Vec<_>>>::default();
        let kept = answers.clone();
        let gateway = Gateway::start(move |request, _| {
            let response = request.send_to(port);
            kept.lock().unwrap().push((request.target().to_owned(), response.status()));
            Reply::With(response)
        });
        Self { gateway, answers }
    }

    fn count(&self, path: &str, status: u16) -> usize {
        let answers = self.answers.lock().unwrap();
        answers.iter().filter(|answer| answer.0.ends_with(path) && answer.1 == status).count()
    }

    fn client(&self, token: &str) -> Vault {
        Vault::new(&self.gateway.address(), token, &ConnectionOptions::new()).unwrap()
    }

    fn client_with(&self, login: VaultLogin) -> Vault {
        Vault::with_login(&self.gateway.address(), login, &ConnectionOptions::new()).unwrap()
    }
}

fn token(server: &VaultServer, mut settings: Value) -> String {
    settings["policies"] = json!(["store"]);
    server.post("auth/token/create", settings)["auth"]["client_token"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn the_token_of_an_idle_store_is_renewed_until_the_client_is_dropped() {
    let server = VaultServer::start();
    let recorder = Recorder::before(&server);
    let token = token(&server, json!({ "ttl": "4s" }));
    let anchor = recorder.client(&token).anchor("secret", "db").unwrap();
    let db = open(&anchored(&anchor), &Disk::new(0)).unwrap();
    eventually(|| recorder.count("renew-self", 200) >= 4);
    db.put("a", "1").unwrap();

    drop((db, anchor));
    eventually(|| server.call("POST", "auth/token/lookup", json!({ "token": token })).0 == 403);
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_token_at_the_end_of_its_life_is_warned_of() {
    let server = VaultServer::start();
    let count = || warnings("cannot be renewed further").len();
    assert_eq!(count(), 0);
    let vault =
        server.client_with(&token(&server, json!({ "ttl": "6s", "explicit_max_ttl": "8s" })));
    vault.anchor("secret", "db").unwrap().read().unwrap();
    eventually(|| count() == 1);
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn approle_logs_in_again_before_a_token_ends_and_after_it_is_revoked() {
    let server = VaultServer::start();
    let recorder = Recorder::before(&server);
    let [role_id, secret_id] = server.app_role(json!({ "token_ttl": "6s", "token_max_ttl": "8s" }));
    let vault = recorder.client_with(VaultLogin::app_role(&role_id, &secret_id));
    let db = open(&anchored(&vault.anchor("secret", "db").unwrap()), &Disk::new(0)).unwrap();
    eventually(|| recorder.count("login", 200) == 2);
    db.put("a", "1").unwrap();
    assert_eq!(recorder.count("", 403), 0);

    server.revoke_logins("approle");
    db.put("b", "2").unwrap();
    assert_eq!(recorder.count("login", 200), 3);
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn neither_a_denial_nor_a_wrong_secret_nor_many_threads_cause_a_storm_of_logins() {
    let server = VaultServer::start();
    let recorder = Recorder::before(&server);
    let [role_id, secret_id] = server.app_role(json!({}));
    let vault = recorder.client_with(VaultLogin::app_role(&role_id, &secret_id));
    let source = vault.data_keys("secret", "keys").unwrap();
    sealstone::DataKeySource::issue(&source, sealstone::StoreId([1; 16]), 32).unwrap();
    let denied = vault.anchor("elsewhere", "db").unwrap();
    let login = VaultLogin::app_role(&role_id, "a-wrong-secret");
    assert!(!format!("{login:?}").contains("a-wrong-secret"));
    let stranger = recorder.client_with(login).anchor("secret", "db").unwrap();
    for _ in 0..10 {
        assert_refused(denied.swap(None, "a"), ErrorKind::Unavailable, "403");
        assert_refused(stranger.read(), ErrorKind::Unavailable, "check the role");
    }
    assert_eq!(recorder.count("login", 200), 1);
    assert!((1..5).contains(&recorder.count("login", 400)));
}

/// The token reviewer is a mock.
#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn kubernetes_logs_in_again_with_the_token_that_the_pod_has_then() {
    let server = VaultServer::start();
    let recorder = Recorder::before(&server);
    let pod = Pod::admitted_to(&server, "kubernetes");
    let vault = recorder.client_with(VaultLogin::kubernetes("store", &pod.token_file));
    let db = open(&anchored(&vault.anchor("secret", "db").unwrap()), &Disk::new(0)).unwrap();
    pod.replace_token(1);
    server.revoke_logins("kubernetes");
    db.put("a", "1").unwrap();
    assert_eq!(recorder.count("login", 200), 2);

    let vault = recorder.client_with(VaultLogin::kubernetes("store", server.pki.path("missing")));
    assert_refused(
        vault.anchor("secret", "db").unwrap().read(),
        ErrorKind::Unavailable,
        "the Kubernetes token",
    );
}

#[test]
#[ignore = "needs Vault: cargo xtask services"]
fn a_rate_limit_slows_commits_down_and_fails_none() {
    let server = VaultServer::start();
    let recorder = Recorder::before(&server);
    let anchor = recorder.client(&server.token()).anchor("secret", "db").unwrap();
    let db = open(&anchored(&anchor), &Disk::new(0)).unwrap();
    server.post("sys/quotas/rate-limit/slow", json!({ "path": "secret/", "rate": 5 }));
    for number in 0..20 {
        db.put([number], "1").unwrap();
    }
    assert!((1..60).contains(&recorder.count("", 429)));

    // Told to wait for longer than its timeout, it gives up at once.
    server.post("sys/quotas/config", json!({ "enable_rate_limit_response_headers": true }));
    server.post(
        "sys/quotas/rate-limit/slow",
        json!({ "path": "secret/", "rate": 1, "interval": "1h" }),
    );
    let connection = ConnectionOptions::new().timeout(Duration::from_secs(30));
    let recorder = Recorder::before(&server);
    let vault = Vault::new(&recorder.gateway.address(), &server.token(), &connection).unwrap();
    assert_refused(
        vault.anchor("secret", "db").unwrap().read(),
        ErrorKind::Unavailable,
        "rate limit quota",
    );
    assert_eq!(recorder.count("", 429), 1);
}

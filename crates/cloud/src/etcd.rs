//! An anchor in etcd, through its JSON gateway. There, 64-bit integers are strings, and fields that
//! are false or empty are left out.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use sealstone_platform::{Anchor, AnchorEntry, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use zeroize::Zeroizing;

use crate::http::{self, Client, ConnectionOptions, Request, Response, Variables, invalid, locked};

const TLS_FILES: [&str; 3] = ["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"];
const MAX_ENDPOINTS: usize = 16;
const MAX_KEY_BYTES: usize = 1024;

/// An etcd cluster, of version 3.4 or later. Clones share their connections.
///
/// ```no_run
/// # use sealstone_cloud::{ConnectionOptions, Etcd};
/// let connection = ConnectionOptions::new().trust(std::fs::read("ca.pem")?)?;
/// let etcd = Etcd::new(["https://etcd-1:2379", "https://etcd-2:2379"], &connection)?;
/// let anchor = etcd.user("ledger", &std::env::var("ETCD_PASSWORD")?).anchor("ledger/anchor")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Etcd {
    endpoints: Arc<[Client]>,
    /// The one that answered last.
    preferred: Arc<AtomicUsize>,
    user: Option<Arc<User>>,
}

/// An [`Anchor`] that is one key in [`Etcd`].
#[derive(Clone, Debug)]
pub struct EtcdAnchor {
    etcd: Etcd,
    key: String,
}

#[derive(Serialize)]
struct User {
    name: String,
    password: Zeroizing<String>,
    #[serde(skip)]
    token: Mutex<Option<Zeroizing<String>>>,
}

/// The fields of all the answers that are asked for.
#[derive(Deserialize)]
struct Answer {
    header: Header,
    #[serde(default)]
    kvs: Vec<Entry>,
    #[serde(default)]
    succeeded: bool,
    token: Option<Zeroizing<String>>,
}

#[derive(Deserialize)]
struct Header {
    revision: String,
}

#[derive(Deserialize)]
struct Entry {
    mod_revision: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
struct Fault {
    message: String,
}

impl Etcd {
    /// Uses whichever of `endpoints` answers. It connects when it is first needed.
    ///
    /// An endpoint without a scheme uses TLS, unless it is on this machine and `connection` has no
    /// certificate.
    ///
    /// # Errors
    /// `InvalidInput` for a malformed endpoint, or for none or over 16.
    pub fn new(
        endpoints: impl IntoIterator<Item = impl AsRef<str>>,
        connection: &ConnectionOptions,
    ) -> Result<Self> {
        let client = |endpoint: &str| match endpoint.contains("://") {
            true => Client::new("etcd", endpoint, connection),
            false => {
                let url = format!("{}://{endpoint}", connection.scheme_for(endpoint));
                Client::new("etcd", &url, connection)
            }
        };
        let clients = endpoints.into_iter().take(MAX_ENDPOINTS + 1);
        let endpoints: Arc<[_]> =
            clients.map(|e| client(e.as_ref().trim())).collect::<Result<_>>()?;
        if !(1..=MAX_ENDPOINTS).contains(&endpoints.len()) {
            return Err(invalid(format!(
                "etcd needs from 1 to {MAX_ENDPOINTS} endpoints; give those"
            )));
        }
        Ok(Self { endpoints, preferred: Arc::default(), user: None })
    }

    /// Like [`Etcd::new`], with the variables that `etcdctl` reads: `ETCDCTL_CACERT`, `ETCDCTL_CERT`,
    /// `ETCDCTL_KEY`, `ETCDCTL_USER` and `ETCDCTL_PASSWORD`.
    pub fn from_env(endpoints: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::from_variables(endpoints, &Self::variables()?)
    }

    /// What [`Etcd::from_env`] reads.
    pub fn variables() -> Result<Variables> {
        Variables::from_env(&["ETCDCTL_USER", "ETCDCTL_PASSWORD"], TLS_FILES)
    }

    /// The rest of [`Etcd::from_env`].
    pub fn from_variables(
        endpoints: impl IntoIterator<Item = impl AsRef<str>>,
        variables: &Variables,
    ) -> Result<Self> {
        let etcd = Self::new(endpoints, &ConnectionOptions::from_variables(variables, TLS_FILES)?)?;
        let Some(user) = variables.get("ETCDCTL_USER") else { return Ok(etcd) };
        match (variables.get("ETCDCTL_PASSWORD"), user.split_once(':')) {
            (Some(password), _) => Ok(etcd.user(user, password)),
            (None, Some((name, password))) => Ok(etcd.user(name, password)),
            (None, None) => Err(invalid("ETCDCTL_USER has no password; set ETCDCTL_PASSWORD")),
        }
    }

    /// Logs in as this user, and again whenever the login has expired.
    #[must_use]
    pub fn user(self, name: &str, password: &str) -> Self {
        let password = password.to_owned().into();
        let user = User { name: name.into(), password, token: Mutex::default() };
        Self { user: Some(Arc::new(user)), ..self }
    }

    /// The anchor at `key`. It needs permission to read and write that key.
    ///
    /// # Errors
    /// `InvalidInput` if `key` is empty or over 1,024 bytes long.
    pub fn anchor(&self, key: &str) -> Result<EtcdAnchor> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(invalid(format!(
                "the anchor's key must have 1 to {MAX_KEY_BYTES} bytes; change it"
            )));
        }
        Ok(EtcdAnchor { etcd: self.clone(), key: key.into() })
    }

    /// Tries each endpoint once. A swap that thus arrives twice loses to itself, and its caller then
    /// reads the anchor.
    fn call(&self, action: &str, path: &str, body: &str) -> Result<Answer> {
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.endpoints.len());
        let mut first_failure = None;
        for index in (first..first + count).map(|index| index % count) {
            match self.call_one(&self.endpoints[index], action, path, body) {
                Ok(answer) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        Err(first_failure.expect("there is an endpoint"))
    }

    fn call_one(&self, client: &Client, action: &str, path: &str, body: &str) -> Result<Answer> {
        let post = |path, body, token: Option<&str>| {
            let headers = Vec::from_iter(token.map(|token| ("Authorization", token)));
            client.send(&Request { method: "POST", path, headers: &headers, body })
        };
        let Some(user) = self.user.as_deref() else {
            return answer(client, action, &post(path, body, None)?);
        };
        let known = locked(&user.token).clone();
        match known.map(|token| post(path, body, Some(&token))).transpose()? {
            // Versions differ in the status that they give a token that is out of date.
            Some(response) if response.status == 200 => return answer(client, action, &response),
            _ => {}
        }
        let credentials = Zeroizing::new(serde_json::to_string(user).expect("these are strings"));
        let login =
            answer(client, "log the user in", &post("/v3/auth/authenticate", &credentials, None)?)?;
        let token = login.token.and_then(|token| http::header_value("", &token).ok());
        let token = token.ok_or_else(|| nonsense(client, "log the user in"))?;
        *locked(&user.token) = Some(token.clone());
        answer(client, action, &post(path, body, Some(&token))?)
    }
}

fn answer(client: &Client, action: &str, response: &Response) -> Result<Answer> {
    if response.status == 200 {
        return response.json().ok_or_else(|| nonsense(client, action));
    }
    let said = response.json().map_or_else(|| response.plain_text(), |fault: Fault| fault.message);
    let advice = match response.status {
        400..=403 => "check the user, its password and its permissions",
        404 => "check that this is etcd 3.4 or later, with its gateway on",
        _ => "check the cluster's health",
    };
    Err(client.refusal(action, response.status, &said, advice))
}

fn nonsense(client: &Client, action: &str) -> Error {
    client.nonsense(action, "check that this is etcd")
}

impl Anchor for EtcdAnchor {
    fn location(&self) -> String {
        format!("{:?} in {}", self.key, self.etcd.endpoints[0].name())
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        let (action, body) =
            ("read the anchor", json!({ "key": BASE64_STANDARD.encode(&self.key) }));
        let decode = |entry: Entry| {
            let value =
                String::from_utf8_lossy(&BASE64_STANDARD.decode(entry.value).ok()?).into_owned();
            Some(AnchorEntry::new(entry.mod_revision.parse().ok()?, value))
        };
        let entry = self.etcd.call(action, "/v3/kv/range", &body.to_string())?.kvs.pop();
        entry
            .map(|entry| decode(entry).ok_or_else(|| nonsense(&self.etcd.endpoints[0], action)))
            .transpose()
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        let [key, value] = [&self.key, value].map(|text| BASE64_STANDARD.encode(text));
        let revision = expected.unwrap_or(0).to_string();
        // etcd ignores a field that it does not know, so a slip here would make the swap unconditional.
        let body = json!({
            "compare": [{ "key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision }],
            "success": [{ "request_put": { "key": key, "value": value } }],
        });
        let action = "write the anchor";
        let answer = self.etcd.call(action, "/v3/kv/txn", &body.to_string())?;
        let version = answer
            .header
            .revision
            .parse()
            .map_err(|_| nonsense(&self.etcd.endpoints[0], action))?;
        Ok(answer.succeeded.then_some(version))
    }
}

impl fmt::Debug for Etcd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.endpoints.iter().map(Client::name)).finish()
    }
}

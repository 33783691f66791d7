//! KV version 2, for entries with the one field `value`.

use sealstone_platform::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Envelope, Place, Vault, faults};

#[derive(Deserialize)]
struct Stored {
    data: Option<Fields<Option<Zeroizing<String>>>>,
    metadata: Version,
}

#[derive(Deserialize, Serialize)]
struct Fields<T> {
    value: T,
}

#[derive(Deserialize)]
struct Version {
    version: u64,
    deletion_time: String,
}

#[derive(Serialize)]
struct Write<'a> {
    options: Options,
    data: Fields<&'a str>,
}

#[derive(Serialize)]
struct Options {
    cas: u64,
}

impl Vault {
    /// The latest version and its value, which is empty if that version was deleted.
    pub(super) fn get(&self, place: &Place) -> Result<Option<(u64, Zeroizing<String>)>> {
        let response = self.send("GET", "data", place, "")?;
        match (response.status, response.json::<Envelope<Stored>>().map(|found| found.data)) {
            (200 | 404, Some(Stored { data: Some(Fields { value: None }), .. })) => {
                let message =
                    format!("{} holds another secret; check the path", self.location(place));
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
            (200 | 404, Some(Stored { data, metadata })) => {
                Ok(Some((metadata.version, data.and_then(|data| data.value).unwrap_or_default())))
            }
            (200, None) => Err(self.not_version_2("read", place)),
            // A missing mount says so, and a proxy's page is not JSON.
            (404, None)
                if faults(&response).is_empty()
                    && response.json::<serde::de::IgnoredAny>().is_some() =>
            {
                Ok(None)
            }
            _ => Err(self.refusal("read", place, &response)),
        }
    }

    /// Returns the new version, or `None` if the latest is not `expected`, where 0 stands for none.
    pub(super) fn put(&self, place: &Place, expected: u64, value: &str) -> Result<Option<u64>> {
        let mut body = Zeroizing::new(Vec::with_capacity(2 * value.len() + 128));
        let write = Write { options: Options { cas: expected }, data: Fields { value } };
        serde_json::to_writer(&mut *body, &write).expect("these are strings and numbers");
        let response =
            self.send("POST", "data", place, str::from_utf8(&body).expect("it is JSON"))?;
        match (response.status, response.json::<Envelope<Version>>()) {
            (200, Some(Envelope { data })) if data.deletion_time.is_empty() => {
                Ok(Some(data.version))
            }
            (200, Some(_)) => {
                let message = format!(
                    "{} is set to expire; use a mount without delete_version_after",
                    self.location(place)
                );
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
            // Version 1 takes the write, and ignores its condition.
            (200 | 204, _) => Err(self.not_version_2("write", place)),
            (400, _) if faults(&response).contains("check-and-set") => Ok(None),
            _ => Err(self.refusal("write", place, &response)),
        }
    }

    /// Removes every version for good.
    pub(super) fn destroy(&self, place: &Place) -> Result<()> {
        match self.send("DELETE", "metadata", place, "")? {
            response if matches!(response.status, 200 | 204) => Ok(()),
            response => Err(self.refusal("destroy", place, &response)),
        }
    }

    fn not_version_2(&self, verb: &str, place: &Place) -> Error {
        self.client.nonsense(&format!("{verb} {place}"), "check that the mount is KV version 2")
    }
}

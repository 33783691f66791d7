//! The URLs that name a server. No message quotes one, since it can hold a password.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use crate::failure::Failure;

const DEFAULT_PORT: u16 = 6379;
const SYNTAX: &str = "write redis://[USER:PASSWORD@]HOST[:PORT][/DB], the same with rediss:// for \
                      TLS, or unix://[USER:PASSWORD@]PATH[?db=DB]";

pub struct ServerUrl {
    pub(super) endpoint: Endpoint,
    pub(super) user: Option<Vec<u8>>,
    pub(super) password: Option<Zeroizing<Vec<u8>>>,
    pub database: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Endpoint {
    Tcp(Address),
    Tls(Address),
    Unix(PathBuf),
}

#[derive(Debug, PartialEq)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
}

impl ServerUrl {
    /// Whether `text` is meant as such a URL, and not as a path.
    pub fn is_meant(text: &str) -> bool {
        let Some((scheme, _)) = text.trim().split_once("://") else { return false };
        let scheme = scheme.to_ascii_lowercase();
        ["redis", "valkey", "unix"].iter().any(|start| scheme.starts_with(start))
    }

    pub fn parse(text: &str) -> Result<Self, Failure> {
        Self::read(text.trim())
            .map_err(|fault| Failure::bad_input(format!("the server's URL {fault}; {SYNTAX}")))
    }

    fn read(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").ok_or("has no scheme")?;
        let scheme = scheme.to_ascii_lowercase();

        // The last @ ends the credentials, so that a password need not escape one.
        let is_bare_path = scheme == "unix" && rest.starts_with(['/', '.']);
        let (credentials, rest) = match rest.rsplit_once('@') {
            Some(parts) if !is_bare_path => parts,
            _ => ("", rest),
        };
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));

        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (address, path) = place.split_once('/').unwrap_or((place, ""));
        let endpoint = match &*scheme {
            "redis" | "valkey" => Endpoint::Tcp(Address::parse(address)?),
            "rediss" | "valkeys" => Endpoint::Tls(Address::parse(address)?),
            "unix" if place.is_empty() => return Err("has no path"),
            "unix" => Endpoint::Unix(place.into()),
            _ => return Err("has an unknown scheme"),
        };
        let path = if scheme == "unix" { "" } else { path.trim_end_matches('/') };

        Ok(Self {
            endpoint,
            user: decode(user),
            password: decode(password).map(Zeroizing::new),
            database: parse_database(path, query)?,
        })
    }
}

/// Shows where the server is, without the credentials.
impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.endpoint {
            Endpoint::Tcp(Address { host, port }) | Endpoint::Tls(Address { host, port }) => {
                write!(f, "{host:?}, port {port}")
            }
            Endpoint::Unix(path) => write!(f, "{path:?}"),
        }
    }
}

impl Address {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (host, port) = match text.rsplit_once(':') {
            // The colons of an IPv6 address are inside brackets.
            Some((host, port)) if !text.ends_with(']') => {
                (host, port.parse().map_err(|_| "has a bad port")?)
            }
            _ => (text, DEFAULT_PORT),
        };
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => inside,
            None if host.contains(':') => return Err("has a colon in its host"),
            None => host,
        };
        if host.is_empty() {
            return Err("has no host");
        }
        Ok(Self { host: host.into(), port })
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    (!text.is_empty()).then(|| percent_decode_str(text).collect())
}

fn parse_database(path: &str, query: &str) -> Result<Option<u32>, &'static str> {
    let number = match (path, query.strip_prefix("db=")) {
        (_, None) if !query.is_empty() => return Err("has an option other than db"),
        ("", None) => return Ok(None),
        (number, None) | ("", Some(number)) => number,
        (_, Some(_)) => return Err("names two databases"),
    };
    number.parse().map(Some).map_err(|_| "has a database that is not a number")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(host: &str, port: u16) -> Address {
        Address { host: host.into(), port }
    }

    #[test]
    fn a_url_gives_its_endpoint_and_database() {
        let cases = [
            ("redis://cache", Endpoint::Tcp(address("cache", 6379)), None),
            (" REDIS://cache:7/3/\r\n", Endpoint::Tcp(address("cache", 7)), Some(3)),
            ("rediss://u:p@[::1]/", Endpoint::Tls(address("::1", 6379)), None),
            ("valkey://[::1]:7?db=2", Endpoint::Tcp(address("::1", 7)), Some(2)),
            ("unix:///run/a@b", Endpoint::Unix("/run/a@b".into()), None),
            ("unix://u:p/q@run/socket?db=1", Endpoint::Unix("run/socket".into()), Some(1)),
        ];
        for (text, endpoint, database) in cases {
            let url = ServerUrl::parse(text).unwrap();
            assert_eq!((url.endpoint, url.database), (endpoint, database), "{text}");
        }
    }

    #[test]
    fn a_password_may_be_escaped_or_not() {
        for text in ["redis://ann:a%40%2F%3F:b@cache", "redis://ann:a@/?:b@cache"] {
            let url = ServerUrl::parse(text).unwrap();
            assert_eq!(url.to_string(), "\"cache\", port 6379");
            assert_eq!(url.user.unwrap(), b"ann");
            assert_eq!(*url.password.unwrap(), b"a@/?:b");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        let cases = [
            ("redis://ann:sesame", "bad port"),
            ("redis://ann:sesame:6379", "colon"),
            ("redis://:sesame@", "no host"),
            ("redis://cache/sesame", "not a number"),
            ("redis://cache?password=sesame", "other than db"),
            ("redis://:sesame@cache/1?db=2", "two databases"),
            ("redis+sentinel://:sesame@cache", "unknown scheme"),
            ("unix://:sesame@", "no path"),
        ];
        for (text, fault) in cases {
            let Err(Failure::Error { message, .. }) = ServerUrl::parse(text) else {
                panic!("{text}")
            };
            assert!(message.contains(fault) && !message.contains("sesame"), "{message}");
        }
    }
}

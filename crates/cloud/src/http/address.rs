use std::net::IpAddr;

/// Where a server is.
#[derive(Debug, PartialEq)]
pub(super) struct Address {
    pub is_secure: bool,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    /// As it was written.
    pub authority: String,
    /// What a proxy wants before each path.
    pub prefix: String,
}

impl Address {
    /// An error is a finding, which never quotes the URL: that might hold a password.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.trim().split_once("://").ok_or("has no scheme")?;
        let is_secure = match &*scheme.to_ascii_lowercase() {
            "https" => true,
            "http" => false,
            _ => return Err("is neither https nor http"),
        };
        if !rest.bytes().all(|byte| byte.is_ascii_graphic() && !b"@?#\\".contains(&byte)) {
            return Err("holds a user name, a query, a space or a character outside ASCII");
        }
        let (authority, prefix) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'))
        {
            Some((host, port)) => (host, port.parse().map_err(|_| "has no valid port")?),
            None => (authority, if is_secure { 443 } else { 80 }),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        if rustls::pki_types::ServerName::try_from(host).is_err() {
            return Err("has no valid host");
        }
        // An enclave's host reads its loopback traffic like any other.
        if !is_secure && (cfg!(target_env = "sgx") || !is_loopback(host)) {
            return Err("lacks TLS, which only a server on this machine may");
        }
        let prefix = prefix.trim_end_matches('/').into();
        Ok(Self { is_secure, host: host.into(), port, authority: authority.into(), prefix })
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (url, host, port, prefix) in [
            ("https://vault.example", "vault.example", 443, ""),
            (" HTTPS://vault.example:8200/ \r\n", "vault.example", 8200, ""),
            ("https://[2001:db8::1]/behind/proxy/", "2001:db8::1", 443, "/behind/proxy"),
            ("http://[::1]:2379", "::1", 2379, ""),
            ("http://localhost", "localhost", 80, ""),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((&*address.host, address.port, &*address.prefix), (host, port, prefix));
        }
    }

    #[test]
    fn plain_text_beyond_this_machine_and_malformed_addresses_are_refused() {
        for (url, finding) in [
            ("http://vault.example", "lacks TLS"),
            ("http://127.0.0.1.example", "lacks TLS"),
            ("vault.example:8200", "no scheme"),
            ("https://user:secret@vault.example", "user name"),
            ("https://vault.example/a\r\nX: y", "space"),
            ("https://vault.example:99999", "port"),
            ("https://", "host"),
        ] {
            assert!(Address::parse(url).unwrap_err().contains(finding), "{url}");
        }
    }
}

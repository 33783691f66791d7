//! `VaultClock`, against a real Vault and against a mock that gives bad responses.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealstone::{Clock, ConnectionOptions, ErrorKind, Vault};
use sealstone_testkit::assert_refused;
use sealstone_testkit::services::{Gateway, Message, Reply};
use serde_json::json;

const DATE: &str = "Sun, 09 Sep 2001 01:46:40 GMT";
const DATE_SECONDS: u64 = 1_000_000_000;

fn client_of(gateway: &Gateway) -> Vault {
    Vault::new(&gateway.address(), "token", &ConnectionOptions::new()).unwrap()
}

fn response(status: u16, headers: &[(&str, &str)]) -> Message {
    let mut response = Message::response(status, &json!({}));
    for (name, value) in headers {
        response = response.with_header(name, value);
    }
    response
}

fn reading_of(response: Message) -> sealstone::Result<SystemTime> {
    let gateway = Gateway::start(move |_, _| Reply::With(response.clone()));
    client_of(&gateway).clock().now()
}

#[test]
fn each_reading_is_one_request_that_no_cache_has_seen() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let gateway = Gateway::start(move |request, _| {
        seen.lock().unwrap().push(request.clone());
        Reply::With(response(200, &[("Date", DATE), ("Age", "0"), ("X-Cache", "MISS")]))
    });

    let clock = client_of(&gateway).namespace("team").unwrap().clock();
    for _ in 0..2 {
        assert_eq!(clock.now().unwrap(), UNIX_EPOCH + Duration::from_secs(DATE_SECONDS));
    }

    let requests = requests.lock().unwrap();
    assert_eq!(requests.len(), 2);
    assert_ne!(requests[0].target(), requests[1].target());
    assert_eq!(requests[0].header("cache-control"), Some("no-cache, no-store"));
    assert_eq!(requests[0].header("x-vault-token"), None);
    assert_eq!(requests[0].header("x-vault-namespace"), None);
}

#[test]
fn a_response_from_a_cache_is_refused() {
    for mark in [("Age", "1"), ("Age", "soon"), ("X-Cache", "HIT"), ("X-Cache", "Hit from edge")] {
        let cached = response(200, &[("Date", DATE), ("Age", "0"), mark]);
        assert_refused(reading_of(cached), ErrorKind::Unavailable, "from a cache");
    }
}

#[test]
fn a_missing_repeated_or_malformed_date_is_refused() {
    let dates: [&[&str]; 6] = [
        &[],
        &[DATE, DATE],
        &[""],
        &["2001-09-09T01:46:40Z"],
        &["Sun, 31 Feb 2001 01:46:40 GMT"],
        &["Sün, 09 Sep 2001 01:46:4 GMT"],
    ];
    for dates in dates {
        let headers: Vec<_> = dates.iter().map(|date| ("Date", *date)).collect();
        assert_refused(reading_of(response(200, &headers)), ErrorKind::Unavailable, "valid Date");
    }
}

#[test]
fn the_date_of_an_error_page_is_not_used() {
    for status in [304, 307, 404, 502] {
        let reading = reading_of(response(status, &[("Date", DATE)]));
        assert_refused(reading, ErrorKind::Unavailable, &format!("({status}:"));
    }
}

#[test]
fn a_server_that_says_nothing_is_unavailable_after_the_timeout() {
    let gateway = Gateway::start(|_, _| Reply::Stall);
    let impatient = ConnectionOptions::new().timeout(Duration::from_millis(50));
    let clock = Vault::new(&gateway.address(), "token", &impatient).unwrap().clock();
    assert_refused(clock.now(), ErrorKind::Unavailable, "no answer");
}

mod services {
    use sealstone_testkit::services::{Pki, VaultServer};

    use super::*;

    #[track_caller]
    fn assert_tells_the_time(clock: &impl Clock) {
        let before = SystemTime::now();
        let reading = clock.now().unwrap();
        assert!(before < reading + Duration::from_secs(1) && reading <= SystemTime::now());
    }

    #[test]
    #[ignore = "needs Vault: cargo xtask services"]
    fn vault_tells_the_time_without_a_valid_token_and_while_it_is_sealed() {
        let server = VaultServer::start();
        let clock = server.client_with("no-such-token").clock();
        assert_tells_the_time(&clock);

        server.post("sys/seal", json!({}));
        std::thread::sleep(Duration::from_millis(1100));
        assert_tells_the_time(&clock);

        drop(server);
        assert_refused(clock.now(), ErrorKind::Unavailable, "cannot reach");
    }

    #[test]
    #[ignore = "needs Vault: cargo xtask services"]
    fn a_server_that_tls_does_not_vouch_for_gives_no_reading() {
        let server = VaultServer::start();
        let other_authority = server.client_at(server.port, &Pki::generate().connection());
        assert_refused(other_authority.clock().now(), ErrorKind::Unavailable, "TLS failed");
        let plain = server.client_at(server.plain_port, &server.pki.connection());
        assert_refused(plain.clock().now(), ErrorKind::Unavailable, "does not speak TLS");
    }
}

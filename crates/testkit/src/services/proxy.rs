//! A TCP proxy that delays requests, drops answers or partitions the network.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// Stands between clients and a server on loopback, as a slow or broken network would. Its threads
/// last as long as the process.
pub struct Proxy {
    /// Where it listens.
    pub port: u16,
    loses_answers: Arc<AtomicBool>,
    is_partitioned: Arc<AtomicBool>,
}

impl Proxy {
    /// Holds each request back for `latency`.
    pub fn new(server_port: u16, latency: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            loses_answers: Arc::default(),
            is_partitioned: Arc::default(),
        };
        let loses_answers = proxy.loses_answers.clone();
        let is_partitioned = proxy.is_partitioned.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let holds_requests = is_partitioned.clone();
                relay(&client, &server, move || {
                    thread::sleep(latency);
                    wait_while(&holds_requests);
                    true
                });
                let holds_answers = is_partitioned.clone();
                let loses_answers = loses_answers.clone();
                relay(&server, &client, move || {
                    wait_while(&holds_answers);
                    !loses_answers.load(SeqCst)
                });
            }
        });
        proxy
    }

    /// While this is set, requests still take effect, but their senders hear nothing.
    pub fn lose_answers(&self, loses: bool) {
        self.loses_answers.store(loses, SeqCst);
    }

    /// While this is set, nothing passes either way. What was sent meanwhile arrives afterwards.
    pub fn partition(&self, is_partitioned: bool) {
        self.is_partitioned.store(is_partitioned, SeqCst);
    }
}

fn wait_while(flag: &AtomicBool) {
    while flag.load(SeqCst) {
        thread::sleep(Duration::from_millis(5));
    }
}

fn relay(from: &TcpStream, to: &TcpStream, passes: impl Fn() -> bool + Send + 'static) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if passes() && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

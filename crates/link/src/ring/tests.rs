//! Both ends of a ring in one process.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use super::queue::CAPACITY_BYTES;
use super::*;
use crate::transport::{Pipe, Stream};

/// The enclave's end and the host's, and a second handle of the enclave's socket.
fn connect() -> ([RingStream; 2], UnixStream) {
    let memory = HeapWords::zeroed(RING_WORDS);
    let (enclave, host) = UnixStream::pair().unwrap();
    let observer = enclave.try_clone().unwrap();
    let ends = [(End::Enclave, enclave), (End::Host, host)].map(|(end, socket)| {
        RingStream::new(end, Box::new(memory.clone()), Box::new(Stream::Local(socket)))
    });
    (ends, observer)
}

#[test]
fn bytes_arrive_whole_in_any_pieces_and_across_any_sleep() {
    let ([mut enclave, mut host], _) = connect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sent = vec![0; 5 * CAPACITY_BYTES + 3];
    rng.fill(&mut sent);
    let piece_bytes = |rng: &mut fastrand::Rng| {
        if rng.u8(..200) == 0 {
            thread::sleep(Duration::from_millis(2));
        }
        let most = [3, 20, 5000, 5000, 30_000][rng.usize(..5)];
        if rng.u8(..) == 0 { 2 * CAPACITY_BYTES } else { rng.usize(1..=most) }
    };

    let mut received = Vec::<u8>::new();
    thread::scope(|scope| {
        let mut rng_of_writer = rng.fork();
        let mut rest = &sent[..];
        scope.spawn(move || {
            while !rest.is_empty() {
                let length = piece_bytes(&mut rng_of_writer).min(rest.len());
                rest = &rest[enclave.write(&rest[..length]).unwrap()..];
            }
        });
        loop {
            let mut buffer = vec![0; piece_bytes(&mut rng)];
            match host.read(&mut buffer) {
                Ok(count @ 1..) => received.extend(&buffer[..count]),
                _ => break,
            }
        }
    });
    assert!(received == sent);
}

#[test]
fn ends_that_never_wait_send_nothing_on_the_socket() {
    let ([mut enclave, mut host], mut observer) = connect();
    for _ in 0..1000 {
        assert_eq!(enclave.is_readable(), Some(false));
        host.write_all(&[7; 4099]).unwrap();
        assert_eq!(enclave.is_readable(), Some(true));
        enclave.read_exact(&mut [0; 4099]).unwrap();
    }
    observer.set_nonblocking(true).unwrap();
    assert_eq!(observer.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_writer_whose_reader_has_gone_fails_once_the_ring_is_full() {
    let ([mut enclave, host], _) = connect();
    drop(host);
    let failure = enclave.write_all(&vec![0; CAPACITY_BYTES]).unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::BrokenPipe);
}

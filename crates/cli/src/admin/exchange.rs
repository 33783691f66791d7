//! One request and its reply on the admin socket, between two holders of the store key.
//!
//! 1. The server sends a random challenge. Both sides derive a key from it and the store key.
//! 2. The client sends its request, sealed under that key, and closes its side.
//! 3. The server sends its reply, sealed under that key and bound to the sealed request.
//!
//! The challenge keeps a request from being replayed, and the request's random salt does that for
//! the reply. Whoever lacks the store key sees only ciphertext, and can forge only a refusal.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use sealstone_crypto::{SecretKey, derive, open_message, random, seal_message};
use zeroize::Zeroizing;

use super::request::Refusal;
use crate::failure::{Code, Failure};
use crate::format::escape::is_terminal_control;

/// For each step but the work itself.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: u64 = 4 << 20;
const MAX_REPLY_BYTES: u64 = 256 << 20;

const REQUEST_CONTEXT: &[u8] = b"request";
const REPLY_CONTEXT: &[u8] = b"reply";

/// The first byte of a sealed reply.
const SEALED: u8 = 0;
/// The first byte of a [`Refusal`] in the clear, when the two sides share no key.
const REFUSED: u8 = 1;

type Challenge = [u8; 32];

/// The client's side. It returns the reply once that has proved to be from a holder of `store_key`.
pub(super) fn ask(
    mut stream: UnixStream,
    store_key: &SecretKey,
    request: &[u8],
) -> Result<Zeroizing<Vec<u8>>, Failure> {
    let challenge = receive_challenge(&mut stream).map_err(broken)?;
    let key = exchange_key(store_key, &challenge);
    let sealed = seal(&key, REQUEST_CONTEXT, b"", request)?;
    let reply = send_request(&mut stream, &sealed).map_err(broken)?;

    match reply.split_first() {
        Some((&SEALED, reply)) => {
            open_message(&key, REPLY_CONTEXT, &sealed, reply).ok_or_else(impostor)
        }
        Some((&REFUSED, refusal)) => {
            let Refusal { code, message } =
                serde_json::from_slice(refusal).map_err(|_| impostor())?;
            let message = message.replace(is_terminal_control, " ");
            Err(Failure::new(code, format!("the server refuses: {message}")))
        }
        Some(_) => Err(impostor()),
        None => Err(broken(io::ErrorKind::UnexpectedEof.into())),
    }
}

/// The server's side. `answer` is called only for a request from a holder of the store key.
pub fn serve(
    mut stream: UnixStream,
    store_key: impl FnOnce() -> Result<SecretKey, Failure>,
    answer: impl FnOnce(&[u8]) -> Vec<u8>,
) -> Result<(), Failure> {
    let challenge: Challenge = random().map_err(sealstone::Error::from)?;
    // A command first connects only to see whether a server is there.
    let sealed = receive_request(&mut stream, &challenge).unwrap_or_default();
    if sealed.is_empty() {
        return Ok(());
    }

    let outcome = store_key().and_then(|store_key| {
        let key = exchange_key(&store_key, &challenge);
        let request = open_message(&key, REQUEST_CONTEXT, b"", &sealed).ok_or_else(stranger)?;
        seal(&key, REPLY_CONTEXT, &sealed, &answer(&request))
    });
    let reply = match &outcome {
        Ok(reply) => [&[SEALED], &reply[..]].concat(),
        Err(failure) => {
            let refusal = Refusal::from(failure.clone());
            [vec![REFUSED], serde_json::to_vec(&refusal).expect("it has no map")].concat()
        }
    };
    // The work is done, whether or not the client has waited for it.
    let _ = stream.write_all(&reply);
    outcome.map(drop)
}

fn exchange_key(store_key: &SecretKey, challenge: &Challenge) -> SecretKey {
    derive("sealstone 1 admin exchange", store_key, &[challenge])
}

fn seal(key: &SecretKey, context: &[u8], bound: &[u8], plain: &[u8]) -> Result<Vec<u8>, Failure> {
    Ok(seal_message(key, context, bound, plain).map_err(sealstone::Error::from)?)
}

fn receive_challenge(stream: &mut UnixStream) -> io::Result<Challenge> {
    set_timeouts(stream)?;
    let mut challenge = Challenge::default();
    stream.read_exact(&mut challenge)?;
    Ok(challenge)
}

/// Returns the reply, however long the work takes.
fn send_request(stream: &mut UnixStream, sealed: &[u8]) -> io::Result<Vec<u8>> {
    stream.set_read_timeout(None)?;
    stream.write_all(sealed)?;
    stream.shutdown(Shutdown::Write)?;
    read_at_most(stream, MAX_REPLY_BYTES)
}

fn receive_request(stream: &mut UnixStream, challenge: &Challenge) -> io::Result<Vec<u8>> {
    set_timeouts(stream)?;
    stream.write_all(challenge)?;
    read_at_most(stream, MAX_REQUEST_BYTES)
}

fn set_timeouts(stream: &UnixStream) -> io::Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))
}

/// A longer message is cut short, and so fails to open.
fn read_at_most(stream: &mut UnixStream, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn broken(cause: io::Error) -> Failure {
    Failure::io("get an answer from the store's server", &cause)
        .map_message(|message| format!("{message}; its log says whether the work was done"))
}

fn impostor() -> Failure {
    let message = "the answer on the store's admin socket is not from a holder of the store's key; \
                   find out which process listens there";
    Failure::new(Code::Tampered, message)
}

fn stranger() -> Failure {
    let message = "the request is not sealed under the store's key; if that was rotated just now, \
                   try again";
    Failure::new(Code::WrongKey, message)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn key(byte: u8) -> SecretKey {
        SecretKey::from_bytes(&[byte; 32])
    }

    /// Runs `server` on a thread, and gives `client` the other end of its connection.
    fn connect<T>(
        server: impl FnOnce(UnixStream) + Send,
        client: impl FnOnce(UnixStream) -> T,
    ) -> T {
        let (near, far) = UnixStream::pair().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| server(far));
            client(near)
        })
    }

    fn echo(stream: UnixStream) {
        serve(stream, || Ok(key(1)), |request| request.to_vec()).unwrap();
    }

    fn refuse(stream: UnixStream) {
        serve(stream, || Ok(key(1)), |_| panic!("the request was let in")).unwrap_err();
    }

    #[test]
    fn only_a_holder_of_the_store_key_is_answered() {
        assert_eq!(*connect(echo, |stream| ask(stream, &key(1), b"hello")).unwrap(), b"hello");
        let refused = connect(refuse, |stream| ask(stream, &key(2), b"hello"));
        assert_eq!(refused.unwrap_err().code(), Code::WrongKey);
    }

    #[test]
    fn neither_a_request_nor_a_reply_can_be_replayed() {
        let (challenge, request, reply) = connect(echo, |mut stream| {
            let challenge = receive_challenge(&mut stream).unwrap();
            let key = exchange_key(&key(1), &challenge);
            let request = seal(&key, REQUEST_CONTEXT, b"", b"hello").unwrap();
            let reply = send_request(&mut stream, &request).unwrap();
            (challenge, request, reply)
        });
        assert_eq!(reply[0], SEALED);

        connect(refuse, |mut stream| {
            receive_challenge(&mut stream).unwrap();
            assert_eq!(send_request(&mut stream, &request).unwrap()[0], REFUSED);
        });

        let replay = |mut stream| {
            receive_request(&mut stream, &challenge).unwrap();
            stream.write_all(&reply).unwrap();
        };
        let outcome = connect(replay, |stream| ask(stream, &key(1), b"hello"));
        assert_eq!(outcome.unwrap_err().code(), Code::Tampered);
    }
}

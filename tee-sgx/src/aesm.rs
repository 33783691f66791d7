//! The part of Intel's AESM protocol that gets a DCAP quote. The crate `aesm-client` needs `protoc` to
//! build, so these few messages are written out here. They are public for the emulating runner.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use prost::Message;
use sealstone_platform::{Error, ErrorKind, Result};

use self::messages::*;
use crate::Quoter;

/// The size of an attestation key's id.
pub const KEY_ID_BYTES: usize = 256;
/// Where that has its algorithm, and the number of ECDSA with P-256.
pub const ECDSA: (usize, u8) = (154, 2);
const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[allow(missing_docs, reason = "Intel's aesm_message.proto describes them")]
pub mod messages {
    macro_rules! messages {
        ($($name:ident { $($field:ident: $kind:ident $type:ty = $tag:literal),* })*) => {$(
            #[derive(Clone, PartialEq, prost::Message)]
            pub struct $name {
                $(#[prost($kind, optional, tag = $tag)] pub $field: Option<$type>),*
            }
        )*};
    }

    messages! {
        Request {
            init: message InitRequest = "15",
            size: message SizeRequest = "16",
            quote: message QuoteRequest = "17",
            key_count: message KeyCountRequest = "21",
            keys: message KeysRequest = "22"
        }
        InitRequest { key: bytes Vec<u8> = "1", wants_id: bool bool = "3", id_bytes: uint64 u64 = "4" }
        SizeRequest { key: bytes Vec<u8> = "1" }
        QuoteRequest { report: bytes Vec<u8> = "1", key: bytes Vec<u8> = "2", report_info: bytes Vec<u8> = "3", size: uint32 u32 = "4" }
        KeyCountRequest {}
        KeysRequest { size: uint32 u32 = "1" }

        Response {
            init: message InitResponse = "15",
            size: message Number = "16",
            quote: message Blob = "17",
            key_count: message Number = "21",
            keys: message Blob = "22"
        }
        InitResponse { error: uint32 u32 = "1", target: bytes Vec<u8> = "2", id_bytes: uint64 u64 = "3" }
        Number { error: uint32 u32 = "1", number: uint32 u32 = "2" }
        Blob { error: uint32 u32 = "1", bytes: bytes Vec<u8> = "2", report_info: bytes Vec<u8> = "3" }
    }
}

/// Gets quotes from Intel's service `aesmd`, on the host.
#[derive(Clone, Debug)]
pub struct Aesm {
    socket: PathBuf,
}

impl Aesm {
    /// Where the service usually listens.
    pub const SOCKET: &str = "/var/run/aesmd/aesm.socket";

    /// Uses the service at `socket`. It connects when it is first needed.
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self { socket: socket.into() }
    }

    fn key(&self) -> Result<Vec<u8>> {
        let request = Request { key_count: Some(KeyCountRequest {}), ..Request::default() };
        let count = self.call(request, |r| r.key_count.map(|r| (r.error, r.number)))?;
        let keys = Some(KeysRequest { size: Some(count.saturating_mul(KEY_ID_BYTES as u32)) });
        let keys = self
            .call(Request { keys, ..Request::default() }, |r| r.keys.map(|r| (r.error, r.bytes)))?;
        let key = keys.chunks_exact(KEY_ID_BYTES).find(|key| key[ECDSA.0] == ECDSA.1);
        key.map(Vec::from).ok_or_else(|| self.failed("it has no ECDSA key"))
    }

    /// `pick` finds the error code and the result in the response.
    fn call<T>(
        &self,
        request: Request,
        pick: impl Fn(Response) -> Option<(Option<u32>, Option<T>)>,
    ) -> Result<T> {
        let response = UnixStream::connect(&self.socket).and_then(|mut stream| {
            stream.set_read_timeout(Some(Duration::from_secs(30)))?;
            send(&mut stream, &request).and_then(|()| receive(&mut stream))
        });
        match pick(response.map_err(|cause| self.failed(cause))?) {
            Some((Some(0), Some(result))) => Ok(result),
            Some((Some(code @ 1..), _)) => Err(self.failed(format_args!("it gave error {code}"))),
            _ => Err(self.failed("its answer is incomplete")),
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!(
            "cannot get a quote from {:?}: {cause}; check that aesmd runs with its ECDSA plug-in",
            self.socket
        );
        Error::new(ErrorKind::Unavailable, message)
    }
}

impl Quoter for Aesm {
    fn target(&self) -> Result<Vec<u8>> {
        let key = Some(self.key()?);
        let init = |wants_id, id_bytes| Request {
            init: Some(InitRequest { key: key.clone(), wants_id: Some(wants_id), id_bytes }),
            ..Request::default()
        };
        let id_bytes = self.call(init(false, None), |r| r.init.map(|r| (r.error, r.id_bytes)))?;
        self.call(init(true, Some(id_bytes)), |r| r.init.map(|r| (r.error, r.target)))
    }

    fn quote(&self, report: &[u8]) -> Result<Vec<u8>> {
        let key = Some(self.key()?);
        let request =
            Request { size: Some(SizeRequest { key: key.clone() }), ..Request::default() };
        let size = Some(self.call(request, |r| r.size.map(|r| (r.error, r.number)))?);
        let quote =
            Some(QuoteRequest { report: Some(report.into()), key, report_info: None, size });
        self.call(Request { quote, ..Request::default() }, |r| r.quote.map(|r| (r.error, r.bytes)))
    }
}

/// Writes a message behind its length.
pub fn send(stream: &mut impl Write, message: &impl Message) -> io::Result<()> {
    stream.write_all(
        &[&(message.encoded_len() as u32).to_ne_bytes()[..], &message.encode_to_vec()].concat(),
    )
}

/// Reads what [`send`] wrote.
pub fn receive<M: Message + Default>(stream: &mut impl Read) -> io::Result<M> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    stream.read_exact(&mut length)?;
    let length = u32::from_ne_bytes(length) as usize;
    match stream.take(length.min(MAX_MESSAGE_BYTES) as u64).read_to_end(&mut bytes)? == length {
        true => M::decode(&bytes[..]).map_err(io::Error::other),
        false => Err(io::Error::other("a message is cut short or too long")),
    }
}

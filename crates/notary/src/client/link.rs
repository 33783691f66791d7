use std::io;
use std::net::TcpStream;
use std::time::Duration;

use sealstone_platform::{Error, ErrorKind, Result};

use crate::Notary;
use crate::trusted::messages::{
    KINDS, REQUEST, RESPONSE, Request, Response, decode, encode, receive, send,
};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A way to a notary. It needs neither secrecy nor authentication.
pub trait Link {
    /// Passes one request on, and returns the answer.
    fn call(&mut self, request: &[u8]) -> Result<Vec<u8>>;
}

/// A notary behind `sealstone host`. It serves one connection at a time, so drop this before making another.
#[derive(Debug)]
pub struct Remote {
    address: String,
    stream: Option<TcpStream>,
}

impl Link for Notary {
    fn call(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        Ok(self.answer(request))
    }
}

impl Remote {
    /// It connects to `HOST:PORT` when it is first needed, and again after a failure.
    pub fn new(address: impl Into<String>) -> Self {
        Self { address: address.into(), stream: None }
    }

    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream =
            self.stream.take().map_or_else(|| TcpStream::connect(&self.address), Ok)?;
        stream.set_read_timeout(Some(TIMEOUT)).and(stream.set_write_timeout(Some(TIMEOUT)))?;
        stream.set_nodelay(true).and_then(|()| send(&mut stream, request))?;
        receive(&mut stream).inspect(|_| self.stream = Some(stream))
    }
}

impl Link for Remote {
    fn call(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.exchange(request).map_err(|cause| {
            let message =
                format!("cannot talk to the notary at {:?}: {cause}; send it again", self.address);
            Error::new(ErrorKind::Unavailable, message)
        })
    }
}

pub(crate) fn ask(link: &mut (impl Link + ?Sized), request: &Request) -> Result<Vec<u8>> {
    // The notary may have obeyed, whatever became of its answer.
    let response: Response = decode(RESPONSE, &link.call(&encode(REQUEST, request))?)
        .map_err(|cause| cause.leading_to(ErrorKind::Indeterminate, cause.to_string()))?;
    response.map_err(|(kind, message)| {
        Error::new(
            *KINDS.get(usize::from(kind)).unwrap_or(&KINDS[0]),
            message.replace(char::is_control, " "),
        )
    })
}

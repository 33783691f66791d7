use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use sealstone_platform::{LockMode, LogFile, Storage, StorageLock, TableFile};

use super::Token;
use super::wire::{
    Call, ERRORS, HEAD_BYTES, MAX_DATA_BYTES, MAX_ERROR_BYTES, Request, write_parts,
};
use crate::Quoter;

/// An enclave needs about one for each of its threads.
const MAX_CONNECTIONS: usize = 1024;
const HELLO_TIMEOUT: Duration = Duration::from_secs(2);

const CALLS: [Call; 17] = {
    use Call::*;
    [
        Hello,
        List,
        Size,
        Read,
        Delete,
        Lock,
        Unlock,
        CreateLog,
        AppendLog,
        SyncLog,
        CloseLog,
        CreateTable,
        AppendTable,
        FinishTable,
        Target,
        Quote,
        Announce,
    ]
};

/// The host's end of the link. It serves until the process ends.
#[derive(Clone)]
pub struct Host(Arc<Shared>);

struct Shared {
    storage: Box<dyn Storage>,
    quoter: Box<dyn Quoter>,
    address: SocketAddr,
    token: Token,
    logs: Mutex<HashMap<String, Arc<dyn LogFile>>>,
    enclave_port: OnceLock<u16>,
    connections: AtomicUsize,
}

/// What belongs to one connection.
#[derive(Default)]
struct Session {
    /// An error is that of an append, which had no reply.
    table: Option<io::Result<Box<dyn TableFile>>>,
    lock: Option<StorageLock>,
}

impl Host {
    /// Listens on a free port of the loopback address, with a new token.
    pub fn start(storage: impl Storage, quoter: impl Quoter) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let host = Self(Arc::new(Shared {
            storage: Box::new(storage),
            quoter: Box::new(quoter),
            address: listener.local_addr()?,
            token: Token::generate().map_err(io::Error::other)?,
            logs: Mutex::default(),
            enclave_port: OnceLock::new(),
            connections: AtomicUsize::new(0),
        }));
        let shared = host.0.clone();
        thread::Builder::new()
            .name("sealstone-link".into())
            .spawn(move || shared.accept(&listener))?;
        Ok(host)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// What the enclave needs in order to connect.
    pub fn token(&self) -> Token {
        self.0.token
    }

    /// Waits for the enclave to say on which loopback port it listens.
    pub fn enclave_port(&self) -> u16 {
        *self.0.enclave_port.wait()
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for stream in listener.incoming() {
            let Ok(stream) = stream else {
                thread::sleep(Duration::from_millis(10));
                continue;
            };
            let shared = self.clone();
            let serve = move || {
                let _ = shared.serve(stream);
                shared.connections.fetch_sub(1, Ordering::Relaxed);
            };
            if self.connections.fetch_add(1, Ordering::Relaxed) >= MAX_CONNECTIONS
                || thread::Builder::new().spawn(serve).is_err()
            {
                self.connections.fetch_sub(1, Ordering::Relaxed);
            }
        }
    }

    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HELLO_TIMEOUT))?;
        let (mut input, mut buffer) = (BufReader::new(&stream), Vec::new());
        let (hello, _) = read_request(&mut input, &mut buffer, 32)?;
        if hello.call != Call::Hello || Token::read(hello.data).ok() != Some(self.token) {
            return reply(
                &stream,
                Err(io::Error::new(ErrorKind::PermissionDenied, "the link's token is wrong")),
            );
        }
        if hello.number != super::wire::VERSION {
            return reply(
                &stream,
                Err(io::Error::other("the enclave is newer than its host; upgrade the host")),
            );
        }
        reply(&stream, Ok(Vec::new()))?;
        stream.set_read_timeout(None)?;
        let mut session = Session::default();
        loop {
            match read_request(&mut input, &mut buffer, MAX_DATA_BYTES)? {
                (Request { call: Call::AppendTable, data, .. }, _) => {
                    let append = |mut table: Box<dyn TableFile>| table.append(data).map(|()| table);
                    session.table = session.table.take().map(|table| table.and_then(append));
                }
                (request, length) => reply(&stream, self.answer(request, length, &mut session))?,
            }
        }
    }

    fn answer(
        &self,
        request: Request,
        length: usize,
        session: &mut Session,
    ) -> io::Result<Vec<u8>> {
        let (Request { call, number, data, .. }, storage) = (request, &self.storage);
        let name =
            || Some(request.name).filter(|name| is_plain(name)).ok_or(ErrorKind::InvalidInput);
        let log = || self.logs().get(request.name).cloned().ok_or(ErrorKind::InvalidInput);
        match call {
            Call::List => {
                let line = |file: sealstone_platform::FileInfo| {
                    format!("{} {}\n", file.size, file.name.escape_debug())
                };
                return Ok(storage.list()?.into_iter().map(line).collect::<String>().into());
            }
            Call::Size => return Ok(storage.open(name()?)?.size()?.to_le_bytes().into()),
            Call::Read => {
                let mut bytes = vec![0; length];
                return storage.open(name()?)?.read_exact_at(&mut bytes, number).map(|()| bytes);
            }
            Call::Target => return self.quoter.target().map_err(io::Error::other),
            Call::Quote => return self.quoter.quote(data).map_err(io::Error::other),
            Call::Delete => storage.delete(name()?)?,
            Call::Lock => {
                session.lock = Some(storage.lock(if number == 1 {
                    LockMode::Exclusive
                } else {
                    LockMode::Shared
                })?);
            }
            Call::Unlock => session.lock = None,
            Call::CreateLog => {
                let log = storage.create_log(name()?)?;
                self.logs().insert(request.name.into(), log.into());
            }
            Call::AppendLog => log()?.append(data)?,
            Call::SyncLog => log()?.sync()?,
            Call::CloseLog => drop(self.logs().remove(request.name)),
            Call::CreateTable => session.table = Some(Ok(storage.create_table(name()?)?)),
            Call::FinishTable => session.table.take().ok_or(ErrorKind::InvalidInput)??.finish()?,
            Call::Announce => _ = self.enclave_port.set(number as u16),
            Call::Hello | Call::AppendTable => return Err(ErrorKind::InvalidInput.into()),
        }
        Ok(Vec::new())
    }

    fn logs(&self) -> MutexGuard<'_, HashMap<String, Arc<dyn LogFile>>> {
        self.logs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").field("address", &self.0.address).finish_non_exhaustive()
    }
}

/// Such a name can mean nothing but an entry of the directory itself.
fn is_plain(name: &str) -> bool {
    name.ends_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'-' | b'.'))
}

/// The request, and the length that it names.
fn read_request<'a>(
    input: &mut impl Read,
    buffer: &'a mut Vec<u8>,
    limit: usize,
) -> io::Result<(Request<'a>, usize)> {
    let mut head = [0; HEAD_BYTES];
    input.read_exact(&mut head)?;
    let [call, name_bytes, number @ .., a, b, c, d] = head;
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    let call = CALLS
        .into_iter()
        .find(|known| *known as u8 == call)
        .filter(|_| length <= limit)
        .ok_or(ErrorKind::InvalidData)?;
    buffer.resize(usize::from(name_bytes) + if call == Call::Read { 0 } else { length }, 0);
    input.read_exact(buffer)?;
    let (name, data) = buffer.split_at(name_bytes.into());
    let name = str::from_utf8(name).map_err(io::Error::other)?;
    Ok((Request { call, name, number: u64::from_le_bytes(number), data }, length))
}

fn reply(mut stream: &TcpStream, outcome: io::Result<Vec<u8>>) -> io::Result<()> {
    let (status, data) = outcome.map(|data| (0, data)).unwrap_or_else(|cause| {
        let index =
            ERRORS.iter().position(|kind| *kind == cause.kind()).unwrap_or(ERRORS.len() - 1);
        (index as u8 + 1, cause.to_string().bytes().take(MAX_ERROR_BYTES).collect())
    });
    write_parts(&mut stream, [&[status], &(data.len() as u32).to_le_bytes(), &data])
}

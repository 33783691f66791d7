//! Runs the enclave's end of a ring against a host that does whatever arbitrary bytes tell it to.
//!
//! The host acts whenever the enclave reads a word, and not only between its calls. So an index can change
//! between any two looks at it.

use std::io::{self, BufReader, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::clients::{ClientChannel, ClientEvent, ClientSocket, Clients};
use crate::frames::CHUNK_BYTES;
use crate::prefetch::{Extent, Prefetcher};
use crate::ring::{End, HeapWords, RING_WORDS, RingStream, SharedMemory};
use crate::sync::locked;
use crate::transport::Pipe;
use crate::wire::{Call, Connection, Request};

/// Where the enclave's queue has its index of what was read.
const READ_INDEX: usize = 16;
/// Where the host's queue begins, with its index of what was written.
const WRITTEN_INDEX: usize = RING_WORDS / 2;
const DATA: usize = WRITTEN_INDEX + 64;
/// The words of both queues' heads.
const HEAD_WORDS: [usize; 8] =
    [0, 16, 32, 48, WRITTEN_INDEX, WRITTEN_INDEX + 16, WRITTEN_INDEX + 32, WRITTEN_INDEX + 48];
/// Keeps one run quick.
const MAX_INPUT_BYTES: usize = 1 << 16;

/// The host's moves. When they run out, it hangs up.
#[derive(Clone)]
struct HostileHost {
    memory: HeapWords,
    moves: Arc<Mutex<std::vec::IntoIter<u8>>>,
}

/// How far a run has got, which shows that the test reaches more than the first check.
#[derive(Default)]
pub struct Progress {
    /// The replies, prefetched reads and clients' chunks that the enclave has accepted.
    pub accepted: [usize; 3],
}

/// The first half of `input` is what the host's queue holds. The second is its moves.
pub fn fuzz_hostile_host(input: &[u8]) -> Progress {
    let input = &input[..input.len().min(MAX_INPUT_BYTES)];
    let (contents, moves) = input.split_at(input.len() / 2);
    thread_local!(static MEMORY: HeapWords = HeapWords::zeroed(RING_WORDS));
    let connect = || HostileHost::connect(MEMORY.with(HeapWords::clone), contents, moves);
    Progress { accepted: [make_calls(connect()), prefetch(connect()), serve_clients(connect())] }
}

fn make_calls(mut connection: Connection) -> usize {
    let request = Request { data: &[7; 300_001], ..Request::new(Call::AppendLog, "a.wal") };
    let mut count = 0;
    while let Ok(reply) = request.call(&mut connection, 100) {
        assert!(reply.len() <= 100);
        count += 1;
        // Four such requests go round the ring.
        if count == 5 {
            break;
        }
    }
    count
}

fn prefetch(connection: Connection) -> usize {
    let mut connection = Some(connection);
    let mut prefetcher = Prefetcher::default();
    let extent = |number: usize| Extent { file: 0, offset: number as u64, length: number % 3 };
    for number in 0..8 {
        prefetcher.add("a.table", extent(number), || Ok(connection.take().expect("it is kept")));
    }
    let mut is_taken = |number: &usize| prefetcher.take(extent(*number), &mut vec![0; number % 3]);
    [0, 3, 1, 1, 7, 2].iter().filter(|number| is_taken(number)).count()
}

fn serve_clients(events: Connection) -> usize {
    let commands = BufReader::new(Box::new(Discard) as _);
    let mut clients = Clients::new(ClientChannel::new(commands, events, Arc::default()));
    let mut sockets = Vec::<ClientSocket>::new();
    let mut events = Vec::new();
    let mut buffer = vec![0; 2 * CHUNK_BYTES];
    let mut chunk_count = 0;
    for round in 0..100 {
        // What has come before a broken rule is served too.
        let outcome = clients.wait(Duration::from_secs(round % 3), &mut events);
        for event in events.drain(..) {
            if let ClientEvent::Opened(socket) = event {
                socket.register(round);
                sockets.push(socket);
            }
        }
        sockets.truncate(4);
        sockets.retain_mut(|socket| {
            let count = socket.read(&mut buffer).unwrap_or(0);
            assert!(count <= CHUNK_BYTES);
            chunk_count += usize::from(count > 0);
            let _ = socket.write(&buffer[..count]);
            !socket.has_peer_closed()
        });
        if outcome.is_err() {
            break;
        }
    }
    chunk_count
}

impl HostileHost {
    fn connect(memory: HeapWords, contents: &[u8], moves: &[u8]) -> Connection {
        for index in HEAD_WORDS {
            memory.words()[index].store(0, Relaxed);
        }
        let mut padded = contents.to_vec();
        padded.resize(MAX_INPUT_BYTES, 0);
        memory.write(DATA, &padded);

        let host = Self { memory, moves: Arc::new(Mutex::new(Vec::from(moves).into_iter())) };
        let ring = RingStream::new(End::Enclave, Box::new(host.clone()), Box::new(host));
        BufReader::with_capacity(0, Box::new(ring))
    }

    /// Returns false once there is no move left.
    fn make_move(&self) -> bool {
        let mut moves = locked(&self.moves);
        let (Some(kind), Some(amount)) = (moves.next(), moves.next()) else { return false };
        let words = self.memory.words();
        let amount = u64::from(amount);
        let target = &words[HEAD_WORDS[usize::from(kind % 8)]];
        match kind {
            0..128 => _ = words[WRITTEN_INDEX].fetch_add(amount, Relaxed),
            128..224 => words[READ_INDEX].store(words[0].load(Relaxed), Relaxed),
            224..232 => _ = target.fetch_add(amount << 13, Relaxed),
            232..240 => _ = target.fetch_sub(amount, Relaxed),
            240..248 => target.store(!0 << (amount % 64), Relaxed),
            248.. => _ = words[DATA + amount as usize].fetch_xor(1 << (kind % 8 * 8), Relaxed),
        }
        true
    }
}

impl SharedMemory for HostileHost {
    fn words(&self) -> &[AtomicU64] {
        self.memory.words()
    }

    fn load(&self, index: usize) -> u64 {
        self.make_move();
        self.memory.load(index)
    }

    fn read(&self, index: usize, buffer: &mut [u8]) {
        assert!(buffer.len().is_multiple_of(8) && index >= DATA);
        self.memory.read(index, buffer);
    }

    fn write(&self, index: usize, bytes: &[u8]) {
        assert!(bytes.len().is_multiple_of(8) && index + bytes.len() / 8 <= WRITTEN_INDEX);
        self.memory.write(index, bytes);
    }
}

impl Pipe for HostileHost {}

impl Read for HostileHost {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Ok(self.make_move().into())
    }
}

impl Write for HostileHost {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes any bytes, and gives none.
struct Discard;

impl Pipe for Discard {}

impl Read for Discard {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }
}

impl Write for Discard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_hostile_host_causes_no_panic_no_hang_and_no_copy_out_of_bounds() {
    use crate::frames::{event, push_frame};

    let mut rng = fastrand::Rng::with_seed(1);
    let mut totals = [0; 3];
    for _ in 0..600 {
        // Mostly what an honest host would send, so that the run gets far.
        let mut contents = Vec::new();
        let sends_frames = rng.bool();
        for number in 0..20 {
            if sends_frames {
                let kind = if number < 2 { event::OPENED } else { rng.u8(1..=event::TIME) };
                let length = if kind == event::SENT { 4 } else { rng.usize(..9) };
                let id = if kind == event::TIME { rng.u64(..) } else { number % 2 };
                push_frame(&mut contents, kind, id, &vec![rng.u8(..); length]);
                push_frame(&mut contents, event::TIME, 1, &[]);
            } else {
                contents.extend([0, number as u8 % 3, 0, 0, 0]);
                contents.extend(vec![9; number as usize % 3]);
            }
        }
        let highest = if rng.bool() { 223 } else { 255 };
        // Frames that came all at once would break the rules before the first had been served.
        let most_bytes = if sends_frames { 4 } else { 255 };
        let moves =
            (0..contents.len() / 2).flat_map(|_| [rng.u8(..=highest), rng.u8(..=most_bytes)]);
        let mut moves = Vec::from_iter(moves);
        moves.resize(contents.len(), 0);
        let progress = fuzz_hostile_host(&[contents, moves].concat());
        for (total, count) in totals.iter_mut().zip(progress.accepted) {
            *total += count;
        }
    }
    assert!(totals.iter().all(|total| *total > 50), "{totals:?}");
}

//! One end of a ring, as a stream whose reads and writes block.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::time::{Duration, Instant};

use super::memory::SharedMemory;
use super::queue::{Consumer, Producer, QUEUE_WORDS, SleepFlag};
use crate::transport::Pipe;

/// How often an enclave looks before it sleeps. It has no clock to ask, and this takes about as long as the
/// exit and the wake-up that it may save.
const ENCLAVE_SPINS: u32 = 2000;
/// How long the host looks before it sleeps. Waking it costs the enclave an exit.
const HOST_SPIN_TIME: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    Enclave,
    #[cfg_attr(not(unix), allow(dead_code))]
    Host,
}

pub(crate) struct RingStream {
    end: End,
    memory: Box<dyn SharedMemory>,
    producer: Producer,
    consumer: Consumer,
    /// It carries only wake-ups, and tells when the other end has gone.
    socket: Box<dyn Pipe>,
}

impl RingStream {
    /// `memory` must have [`RING_WORDS`](super::RING_WORDS), which began as zeros.
    pub fn new(end: End, memory: Box<dyn SharedMemory>, socket: Box<dyn Pipe>) -> Self {
        let [outgoing, incoming] = match end {
            End::Enclave => [0, QUEUE_WORDS],
            End::Host => [QUEUE_WORDS, 0],
        };
        Self {
            end,
            memory,
            producer: Producer::new(outgoing),
            consumer: Consumer::new(incoming),
            socket,
        }
    }

    fn available(&mut self) -> io::Result<usize> {
        self.consumer.available(&*self.memory)
    }

    fn room(&mut self) -> io::Result<usize> {
        self.producer.room(&*self.memory)
    }

    /// Waits until `count` is not zero, and returns it. It returns zero if the other end has gone.
    fn wait_for(
        &mut self,
        count: impl Fn(&mut Self) -> io::Result<usize>,
        flag: SleepFlag,
    ) -> io::Result<usize> {
        if let found @ 1.. = self.spin_for(&count)? {
            return Ok(found);
        }
        loop {
            // The other end moves its index before it reads the flag. So it sees the flag, or we see the index.
            flag.set(&*self.memory);
            let has_gone = count(self)? == 0 && !self.sleep()?;
            flag.clear(&*self.memory);
            let found = count(self)?;
            if found > 0 || has_gone {
                return Ok(found);
            }
        }
    }

    fn spin_for(&mut self, count: impl Fn(&mut Self) -> io::Result<usize>) -> io::Result<usize> {
        let mut spins = 0;
        let mut began = None;
        loop {
            let found = count(self)?;
            if found > 0 {
                return Ok(found);
            }
            spins += 1;
            match self.end {
                End::Enclave if spins < ENCLAVE_SPINS => std::hint::spin_loop(),
                End::Host if began.get_or_insert_with(Instant::now).elapsed() < HOST_SPIN_TIME => {
                    std::thread::yield_now();
                }
                _ => return Ok(0),
            }
        }
    }

    /// Returns false if the other end has gone.
    fn sleep(&mut self) -> io::Result<bool> {
        // A wake-up that came too late to be needed may still be there.
        match self.socket.read(&mut [0; 64]) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => Ok(true),
            outcome => Ok(outcome? > 0),
        }
    }

    #[inline]
    fn wake_if_asleep(&mut self, flag: SleepFlag) -> io::Result<()> {
        if !flag.is_set(&*self.memory) {
            return Ok(());
        }
        flag.clear(&*self.memory);
        self.socket.write_all(&[0])
    }
}

impl Pipe for RingStream {
    /// An error shows in the read.
    fn is_readable(&mut self) -> Option<bool> {
        Some(!matches!(self.available(), Ok(0)))
    }
}

impl Read for RingStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let count = self.wait_for(Self::available, self.consumer.own_flag())?.min(buffer.len());
        self.consumer.pop(&*self.memory, &mut buffer[..count]);
        self.wake_if_asleep(self.consumer.producer_flag())?;
        Ok(count)
    }
}

impl Write for RingStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        let room = self.wait_for(Self::room, self.producer.own_flag())?;
        if room == 0 {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let mut count = 0;
        for part in parts {
            let part = &part[..part.len().min(room - count)];
            self.producer.push(&*self.memory, part);
            count += part.len();
        }
        self.producer.publish(&*self.memory);
        self.wake_if_asleep(self.producer.consumer_flag())?;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Prints commits as they come, until a signal arrives or the reader goes away.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{io, process, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sealstone::{ErrorKind, Replica};

use super::printer::Printer;
use crate::daemon::signals::ShutdownSignals;
use crate::failure::{Code, Failure};
use crate::output::note;

/// How long a signal waits for the current line. A reader that has stopped reading would otherwise
/// keep the process alive for good.
const GRACE_TIME: Duration = Duration::from_secs(5);

pub fn follow(replica: &Replica, mut printer: Printer, interval: Duration) -> Result<(), Failure> {
    let stop = stop_at_signal()?;
    let mut outage = Outage::default();

    while stop.try_recv().is_err() {
        match printer.next_commit() {
            Ok(Some(commit)) => {
                printer.print_commit(&commit)?;
                continue;
            }
            Ok(None) => {
                outage.end();
                printer.print_checkpoint()?;
            }
            Err(error) => outage.tolerate(error)?,
        }

        if stop.recv_timeout(interval).is_ok() {
            break;
        }
        if is_stdout_closed() {
            return Err(Failure::PipeClosed);
        }
        if let Err(error) = replica.refresh() {
            outage.tolerate(error)?;
        }
    }
    Ok(())
}

/// A time in which a service cannot be reached. Its start and its end are each noted once.
#[derive(Default)]
struct Outage {
    has_begun: bool,
}

impl Outage {
    /// Fails unless waiting may help.
    fn tolerate(&mut self, error: sealstone::Error) -> Result<(), Failure> {
        if error.kind() != ErrorKind::Unavailable {
            return Err(error.into());
        }
        if !self.has_begun {
            note(&format!("the feed waits: {error}"));
        }
        self.has_begun = true;
        Ok(())
    }

    fn end(&mut self) {
        if self.has_begun {
            note("the feed has caught up");
        }
        self.has_begun = false;
    }
}

/// The channel gets a message at the first signal.
fn stop_at_signal() -> Result<Receiver<()>, Failure> {
    let mut signals = ShutdownSignals::catch()?;
    let (sender, receiver) = mpsc::channel();
    let watch = move || {
        signals.wait();
        // The receiver is gone only if the command is ending anyway.
        let _ = sender.send(());
        thread::sleep(GRACE_TIME);
        // It prints nothing, since standard error may lead to the same reader.
        process::exit(Code::Other as i32);
    };
    thread::Builder::new().spawn(watch).map_err(|cause| Failure::io("start a thread", &cause))?;
    Ok(receiver)
}

/// A write would show this too, but the next commit may never come.
fn is_stdout_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    let is_polled = poll(&mut watched, Some(&Timespec::default())).is_ok();
    is_polled && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

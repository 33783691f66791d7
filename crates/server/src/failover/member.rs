//! One server's part in failover: its role, and the steps that change it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use sealstone::{Db, Error, ErrorKind, Replica, Result};

use super::claim::{Claim, Condition};
use super::detector::Detector;
use super::pulse;
use super::site::Site;
use crate::state::{LOG_TARGET, Server};
use crate::sync::locked;

const STEPS_PER_TIMEOUT: u32 = 5;
/// What a server that takes over only on command asks of the other standbys, when it is the writer.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_TIMEOUT: Duration = Duration::from_millis(100);

/// Makes a server the writer of a shared store, or a standby.
pub struct Failover {
    server: Arc<Server>,
    site: Site,
    takes_over_by_itself: bool,
    timeout: Duration,
    /// Held throughout a step or a promotion, which may wait for the storage or the anchor.
    state: Mutex<State>,
    /// When the last pulse that has succeeded began. It is `None` on a standby.
    last_pulse: Mutex<Option<Instant>>,
}

struct State {
    role: Role,
    detector: Detector,
}

enum Role {
    Writer(Writer),
    /// It has no replica while none can be opened.
    Standby(Option<Replica>),
    Left,
}

#[derive(Clone)]
struct Writer {
    db: Db,
    claim: Arc<Claim>,
}

impl Failover {
    /// Makes `server` a standby. Only if the anchor has never been claimed does it create the store, and become the
    /// writer. With a `timeout`, it takes over once the writer has been silent for that long.
    ///
    /// Give the server its setup first, with an error in place of the store. Then call [`Failover::run`].
    pub fn join(server: Arc<Server>, site: Site, timeout: Option<Duration>) -> Result<Self> {
        site.check()?;
        let takes_over_by_itself = timeout.is_some();
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        if timeout < MIN_TIMEOUT {
            let message = format!("the failover timeout must be at least {MIN_TIMEOUT:?}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }

        server.confirm_reads();
        let detector = Detector::new(timeout / STEPS_PER_TIMEOUT);
        let state = Mutex::new(State { role: Role::Standby(None), detector });
        let last_pulse = Mutex::default();
        let failover = Self { server, site, takes_over_by_itself, timeout, state, last_pulse };
        failover.take_first_role()?;
        Ok(failover)
    }

    /// Takes steps until [`Failover::leave`].
    pub fn run(&self) {
        while !matches!(locked(&self.state).role, Role::Left) {
            thread::sleep(self.timeout / STEPS_PER_TIMEOUT);
            self.step();
        }
    }

    /// The writer commits a pulse, or steps down. A standby reads the anchor, and may take over. Each call counts
    /// as a fifth of the timeout.
    pub fn step(&self) {
        let state = &mut *locked(&self.state);
        let outcome = match &state.role {
            Role::Writer(writer) => self.pulse_or_step_down(writer.clone(), state),
            Role::Standby(_) => self.stand_by(state),
            Role::Left => Ok(()),
        };
        if let Err(error) = outcome {
            state.detector.restart();
            self.report(&error);
        }
    }

    /// Makes this server the writer, even if another one is alive. After an error it is a standby, or a writer that
    /// cannot commit.
    pub fn promote(&self) -> Result<()> {
        let state = &mut *locked(&self.state);
        if let Role::Writer(writer) = &state.role {
            // It may have been deposed since its last pulse.
            self.pulse_or_step_down(writer.clone(), state)?;
        }
        match state.role {
            Role::Writer(_) => Ok(()),
            Role::Standby(_) => {
                self.take_over(Condition::Always, state).inspect_err(|error| self.report(error))
            }
            Role::Left => Err(Error::new(ErrorKind::Closed, "the server is shutting down")),
        }
    }

    /// Whether this is the writer, and has committed a pulse within the timeout. It never waits. It is a hint for
    /// routing clients, on which no guarantee rests.
    pub fn is_writer(&self) -> bool {
        locked(&self.last_pulse).is_some_and(|began| began.elapsed() < self.timeout)
    }

    /// Fails if this is a standby whose last refresh has failed, or a writer that cannot commit. It never waits.
    pub fn check_health(&self) -> Result<()> {
        if let Some(replica) = self.server.settings().source.replica() {
            return replica.lag().error.map_or(Ok(()), Err);
        }
        self.server.db()?.check_health()?;
        if self.is_writer() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "the writer has committed no pulse within the timeout",
        ))
    }

    /// Ends [`Failover::run`], and closes the store if this is the writer. Shut the server down first.
    pub fn leave(&self) -> Result<()> {
        let role = mem::replace(&mut locked(&self.state).role, Role::Left);
        *locked(&self.last_pulse) = None;
        match role {
            Role::Writer(writer) => writer.db.close(),
            Role::Standby(_) | Role::Left => Ok(()),
        }
    }

    fn take_first_role(&self) -> Result<()> {
        let state = &mut *locked(&self.state);
        state.detector.observe(self.site.anchor.read()?);
        if state.detector.version().is_none() {
            match self.take_over_if_unchanged(state) {
                Err(error) if matches!(error.kind(), ErrorKind::Locked | ErrorKind::Fenced) => {}
                outcome => return outcome,
            }
        }
        self.keep_following(state)
    }

    /// A writer that merely cannot reach the anchor stays, since it may be that nobody can.
    fn pulse_or_step_down(&self, Writer { db, claim }: Writer, state: &mut State) -> Result<()> {
        let began = Instant::now();
        let Err(error) = pulse::commit(&db, self.timeout) else {
            *locked(&self.last_pulse) = Some(began);
            return Ok(());
        };
        // A commit that fails in the storage does not get as far as the anchor.
        let cause = match db.confirm_fresh() {
            Err(fenced) if fenced.kind() == ErrorKind::Fenced => fenced,
            _ if db.check_health().is_err() => error,
            _ => return Err(error),
        };

        self.server.report(&cause);
        tracing::warn!(target: LOG_TARGET, %cause, "this server is no longer the writer");
        *locked(&self.last_pulse) = None;
        let message = format!("this server is becoming a standby, because of this: {cause}");
        let reason = cause.leading_to(ErrorKind::Unavailable, message);
        self.replace_store(|| self.site.environment.withdraw_store(reason))?;
        // It can only repeat the cause.
        let _ = db.close();
        state.role = Role::Standby(None);
        self.stand_by(state)?;

        // Then a takeover that had lost the anchor has fenced the storage, and there is no other writer.
        if cause.kind() == ErrorKind::Fenced && claim.holds_at(state.detector.version()) {
            self.take_over_if_unchanged(state)?;
        }
        Ok(())
    }

    fn stand_by(&self, state: &mut State) -> Result<()> {
        state.detector.observe(self.site.anchor.read()?);
        self.keep_following(state)?;
        if self.takes_over_by_itself && self.is_writer_silent(state)? {
            tracing::warn!(target: LOG_TARGET, "the writer is silent, so this server takes over");
            self.take_over_if_unchanged(state)?;
        }
        Ok(())
    }

    fn is_writer_silent(&self, state: &State) -> Result<bool> {
        if !state.detector.has_been_silent_for(self.timeout) {
            return Ok(false);
        }
        let Role::Standby(Some(replica)) = &state.role else { return Ok(true) };
        replica.refresh()?;
        Ok(state.detector.has_been_silent_for(replica.read(pulse::writers_timeout)?))
    }

    /// Opens a replica, unless there is one that can go on.
    fn keep_following(&self, state: &mut State) -> Result<()> {
        // A replica may have shown a commit that was flushed but never anchored, and that a takeover has dropped.
        // A new one must meet the latest heartbeat, so it opens only if nothing else was lost.
        if let Role::Standby(Some(replica)) = &state.role
            && !has_kind(replica.lag().error, ErrorKind::Rollback)
        {
            // A command that was under way when this server stepped down may have raised the alarm again.
            if has_kind(self.server.status().alarm, ErrorKind::Fenced) {
                self.server.follow(replica.clone());
            }
            return Ok(());
        }

        let replica = match self.site.open_replica(state.detector.latest_heartbeat()) {
            // The store's creation has not finished, and a takeover may have to finish it.
            Err(error) if error.kind() == ErrorKind::NotAStore => return Ok(()),
            outcome => outcome?,
        };
        self.replace_store(|| self.server.follow(replica.clone()));
        state.role = Role::Standby(Some(replica));
        tracing::info!(target: LOG_TARGET, "this server is a standby");
        Ok(())
    }

    fn take_over_if_unchanged(&self, state: &mut State) -> Result<()> {
        self.take_over(Condition::Unchanged(state.detector.version()), state)
    }

    fn take_over(&self, condition: Condition, state: &mut State) -> Result<()> {
        let began = Instant::now();
        let claim = Arc::new(Claim::new(self.site.anchor.clone(), condition));
        let db = self.site.open_writer(claim.clone(), state.detector.latest_heartbeat())?;
        let pulse_began = Instant::now();
        pulse::commit(&db, self.timeout)?;

        self.replace_store(|| self.server.promote(db.clone()));
        state.role = Role::Writer(Writer { db, claim });
        *locked(&self.last_pulse) = Some(pulse_began);
        let takeover_milliseconds = began.elapsed().as_millis();
        tracing::info!(target: LOG_TARGET, takeover_milliseconds, "this server is the writer");
        Ok(())
    }

    /// A new store clears the server's alarm. But an open does not read every file, so one of tampering must stay.
    fn replace_store<T>(&self, replace: impl FnOnce() -> T) -> T {
        let alarm = self.server.status().alarm;
        let outcome = replace();
        if let Some(alarm) = alarm.filter(|alarm| alarm.kind() == ErrorKind::Tampered) {
            self.server.report(&alarm);
        }
        outcome
    }

    fn report(&self, error: &Error) {
        // Losing a race for the anchor leaves a healthy standby, which must have no alarm.
        if error.kind() == ErrorKind::Fenced {
            tracing::info!(target: LOG_TARGET, "another server is the writer, so this one stays a standby");
            return;
        }
        tracing::warn!(target: LOG_TARGET, %error, "a step of failover has failed");
        self.server.report(error);
    }
}

fn has_kind(error: Option<Error>, kind: ErrorKind) -> bool {
    error.is_some_and(|error| error.kind() == kind)
}

impl fmt::Debug for Failover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failover").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

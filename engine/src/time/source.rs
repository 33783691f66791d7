//! Reads the host's clock, within the bounds that a trusted clock sets if there is one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sealstone_platform::{Clock, Error, ErrorKind, Result, SystemClock};

use crate::options::{ClockOptions, TrustedClock};
use crate::sync::{CircuitBreaker, Lock};
use crate::types::timestamp::Timestamp;

/// A host can stop its clock, so that no reading ever seems old. Each is therefore used only this often.
const MAX_USES_OF_A_READING: u32 = 100_000;
/// After a slow failure, callers get its error for this many times as long as it took.
const OUTAGE_FACTOR: f64 = 4.0;

pub(super) struct TimeSource {
    /// `None` in an enclave whose owner has chosen no clock.
    host: Option<Arc<dyn Clock>>,
    trusted: Option<Trusted>,
}

struct Trusted {
    options: TrustedClock,
    /// Held during a call to the clock, and taken before the other two.
    renewal: Lock<()>,
    last: Lock<Option<Reading>>,
    /// During an outage, only the background asks the clock. A caller may hold the writer's lock, or need
    /// no time after all, so it must not wait for one timeout after another.
    breaker: Lock<CircuitBreaker>,
}

#[derive(Clone, Copy)]
struct Reading {
    time: Timestamp,
    /// What the host's clock said when it arrived.
    host_time: Timestamp,
    uses: u32,
}

impl TimeSource {
    pub fn new(options: &ClockOptions) -> Self {
        let may_use_system_clock = !cfg!(target_env = "sgx") || options.trusted.is_some();
        let system_clock = may_use_system_clock.then(|| Arc::new(SystemClock) as Arc<dyn Clock>);
        let trusted = options.trusted.clone().map(|options| Trusted {
            options,
            renewal: Lock::default(),
            last: Lock::default(),
            breaker: Lock::new(CircuitBreaker::new(OUTAGE_FACTOR)),
        });
        Self { host: options.host.clone().or(system_clock), trusted }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted.is_some()
    }

    /// It asks the trusted clock only if its last reading is too old.
    #[inline]
    pub fn read(&self) -> Result<Timestamp> {
        let Some(trusted) = &self.trusted else { return self.read_host() };
        if let Some(time) = trusted.estimate(self.read_host()?) {
            return Ok(time);
        }
        trusted.check_no_outage()?;
        self.renew_unless(trusted, || {
            trusted.check_no_outage()?;
            Ok(trusted.estimate(self.read_host()?))
        })
    }

    /// Like [`TimeSource::read`], but it never waits for a service.
    #[inline]
    pub fn read_if_at_hand(&self) -> Option<Timestamp> {
        let host_time = self.read_host().ok()?;
        self.trusted.as_ref().map_or(Some(host_time), |trusted| trusted.estimate(host_time))
    }

    /// Asks the trusted clock, if there is one and its last reading is half used up. Returns its last reading.
    pub fn renew_early(&self) -> Result<Option<Timestamp>> {
        let Some(trusted) = &self.trusted else { return Ok(None) };
        let reading = self.renew_unless(trusted, || {
            let host_time = self.read_host()?;
            let is_recent = |reading: &Reading| {
                let age = reading.age(host_time);
                age.is_some_and(|age| age < trusted.options.slack / 2)
                    && reading.uses < MAX_USES_OF_A_READING / 2
            };
            Ok(trusted.last.lock().filter(is_recent).map(|reading| reading.time))
        })?;
        Ok(Some(reading))
    }

    /// The latest that the store's time may be, by the trusted clock's last reading.
    pub fn upper_bound(&self) -> Timestamp {
        let Some(trusted) = &self.trusted else { return Timestamp::NEVER };
        let last = *trusted.last.lock();
        last.map_or(Timestamp::ZERO, |reading| reading.time.saturating_add(trusted.options.slack))
    }

    #[inline]
    fn read_host(&self) -> Result<Timestamp> {
        let clock = self.host.as_ref().ok_or_else(no_clock)?;
        clock.now().map(Timestamp::of_reading)
    }

    /// `usable` is asked once no other renewal is running, since one may just have ended.
    #[cold]
    fn renew_unless(
        &self,
        trusted: &Trusted,
        usable: impl FnOnce() -> Result<Option<Timestamp>>,
    ) -> Result<Timestamp> {
        let _renewing = trusted.renewal.lock();
        if let Some(time) = usable()? {
            return Ok(time);
        }
        let time = trusted.ask_clock()?;
        *trusted.last.lock() = Some(Reading { time, host_time: self.read_host()?, uses: 0 });
        Ok(time)
    }
}

impl Trusted {
    fn ask_clock(&self) -> Result<Timestamp> {
        let began = Instant::now();
        let reading = self.options.clock.now().map_err(not_renewed);
        self.breaker.lock().record(began, &reading);
        reading.map(Timestamp::of_reading)
    }

    fn check_no_outage(&self) -> Result<()> {
        self.breaker.lock().check()
    }

    /// The last reading plus what the host says has passed since, unless that is beyond the slack.
    fn estimate(&self, host_time: Timestamp) -> Option<Timestamp> {
        let mut last = self.last.lock();
        let reading = last.as_mut().filter(|reading| reading.uses < MAX_USES_OF_A_READING)?;
        let age = reading.age(host_time).filter(|age| *age < self.options.slack)?;
        reading.uses += 1;
        Some(reading.time.saturating_add(age).min(Timestamp::MAX))
    }
}

impl Reading {
    /// `None` if the host's clock has gone back.
    fn age(&self, host_time: Timestamp) -> Option<Duration> {
        (host_time >= self.host_time).then(|| host_time.since(self.host_time))
    }
}

#[cold]
fn no_clock() -> Error {
    let message = "nothing expires in an enclave until a clock is chosen; provision it with \
                   --trusted-clock or --accept-host-clock, or in a program, open the store with \
                   trusted_clock or clock(SystemClock)";
    Error::new(ErrorKind::InvalidInput, message)
}

fn not_renewed(cause: Error) -> Error {
    let message =
        format!("the trusted clock gives no reading, so no deadline can be judged: {cause}");
    cause.leading_to(ErrorKind::Unavailable, message)
}

//! The options that choose the clock by which entries expire.

use std::time::Duration;

use clap::{Args, ValueEnum};
use sealstone::{AnchorSettings, Builder, Vault};
use sealstone_server::provision::Clock;

use super::anchors::{self, AnchorUrl};
use super::services::vault;
use crate::failure::Failure;

const DEFAULT_SLACK: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(next_help_heading = "The clock by which entries expire")]
pub struct ClockOptions {
    /// Take the time from this service, and not from the host
    #[arg(
        long,
        global = true,
        value_name = "SERVICE",
        env = "SEALSTONE_TRUSTED_CLOCK",
        ignore_case = true
    )]
    trusted_clock: Option<TrustedClock>,
    /// How far the host's clock may carry the time beyond that service's last reading [default: 10s]
    #[arg(long, global = true, value_name = "TIME", env = "SEALSTONE_CLOCK_SLACK", value_parser = humantime::parse_duration)]
    clock_slack: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
enum TrustedClock {
    /// The server at VAULT_ADDR
    Vault,
    /// The service of --anchor: DynamoDB, S3 or Vault
    #[value(alias = "dynamodb", alias = "s3")]
    Anchor,
}

impl ClockOptions {
    /// Adds the trusted clock to `builder`, if one is named.
    pub(super) fn apply(
        &self,
        builder: Builder,
        anchor: Option<AnchorUrl>,
    ) -> Result<Builder, Failure> {
        Ok(match self.choice()? {
            None => builder,
            Some((TrustedClock::Vault, slack)) => builder.trusted_clock(vault()?.clock(), slack),
            Some((TrustedClock::Anchor, slack)) => {
                builder.trusted_clock(anchor.ok_or_else(no_anchor)?.clock()?, slack)
            }
        })
    }

    /// The trusted clock, in the form that an SGX enclave can be sent.
    pub fn settings(&self, anchor_url: Option<&str>) -> Result<Option<Clock>, Failure> {
        let Some((clock, slack)) = self.choice()? else { return Ok(None) };
        let service = match clock {
            TrustedClock::Vault => AnchorSettings::Vault {
                mount: String::new(),
                path: String::new(),
                variables: Vault::variables()?,
            },
            TrustedClock::Anchor => anchors::settings(anchor_url.ok_or_else(no_anchor)?)?,
        };
        Ok(Some(Clock::Trusted { service, slack }))
    }

    pub fn is_given(&self) -> bool {
        self.trusted_clock.is_some() || self.clock_slack.is_some()
    }

    fn choice(&self) -> Result<Option<(TrustedClock, Duration)>, Failure> {
        if self.trusted_clock.is_none() && self.clock_slack.is_some() {
            return Err(Failure::bad_input("--clock-slack needs --trusted-clock; pass that too"));
        }
        Ok(self.trusted_clock.map(|clock| (clock, self.clock_slack.unwrap_or(DEFAULT_SLACK))))
    }
}

fn no_anchor() -> Failure {
    Failure::bad_input("this --trusted-clock needs --anchor; pass that too")
}

//! The options that say when an entry expires, for `put`, `expire` and `import`.

use std::time::{Duration, SystemTime};

use clap::Args;
use sealstone::{Db, Expiry};

use crate::failure::Failure;
use crate::format::time;
use crate::input::parse_ttl;

#[derive(Args)]
#[group(multiple = false)]
pub struct ExpiryArguments {
    /// Expire after this time to live, such as 90s, 1h30m or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_ttl)]
    ttl: Option<Duration>,
    /// Expire at this deadline, such as 2030-01-31T18:00:00Z
    #[arg(long, value_name = "DEADLINE", value_parser = time::parse)]
    expires_at: Option<SystemTime>,
    /// Never expire, even if the keyspace has a default time to live
    #[arg(long)]
    no_expiry: bool,
}

impl ExpiryArguments {
    /// `None` leaves it to the keyspace's default.
    pub fn expiry(&self) -> Option<Expiry> {
        let limited = self.ttl.map(Expiry::After).or(self.expires_at.map(Expiry::At));
        limited.or(self.no_expiry.then_some(Expiry::Never))
    }

    /// Refuses a deadline that has passed. A mistyped year would otherwise delete the entry.
    pub fn check(&self, db: &Db) -> Result<(), Failure> {
        let Some(deadline) = self.expires_at else { return Ok(()) };
        let now = db.time()?;
        if deadline <= now {
            return Err(Failure::bad_input(format!(
                "the deadline has passed, since the store's time is {}; give a later one",
                time::to_text(now)
            )));
        }
        Ok(())
    }
}

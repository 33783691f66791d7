//! Parses a time to live, such as 90s or `1 hour 30 min`.

use std::time::Duration;

/// A hundred years, which is the limit of a keyspace's default too.
const MAX_TTL: Duration = Duration::from_secs(36_525 * 24 * 3600);

pub fn parse_ttl(text: &str) -> Result<Duration, &'static str> {
    // The parser reads this unit as months, but most people who type it mean minutes.
    if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M could mean minutes or months; write m or months");
    }

    let ttl = humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| "write a number with its unit, such as 90s, 15m, 1h30m or 7d")?;
    if !(Duration::from_millis(1)..=MAX_TTL).contains(&ttl) {
        return Err("write a time from 1ms to 100 years");
    }
    Ok(ttl)
}

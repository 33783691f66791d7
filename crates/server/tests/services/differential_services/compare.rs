//! Compares the server's replies and data with Redis's. They must be equal byte for byte, except for
//! an order that Redis does not promise, and for what depends on the time.

use sealstone_testkit::resp::{Contents, Frame};

use super::steps::{WRAPPERS, name, show};
use super::words::FAR_DEADLINE_SECONDS;

/// The two servers run a command less than this apart, and a whole run takes less too.
const SLACK_SECONDS: i64 = 300;

pub struct Difference {
    /// The command that showed it, or the key that differs at the end.
    pub place: String,
    pub detail: String,
}

/// One thing from each server.
pub struct Both<T> {
    pub ours: T,
    pub redis: T,
}

impl<T> Both<T> {
    pub fn each<U>(&mut self, mut action: impl FnMut(&mut T) -> U) -> Both<U> {
        Both { ours: action(&mut self.ours), redis: action(&mut self.redis) }
    }
}

impl Difference {
    pub fn between(command: &[Vec<u8>], replies: &Both<Frame>) -> Self {
        let detail = format!("ours:  {}\nRedis: {}", brief(&replies.ours), brief(&replies.redis));
        Self { place: show(command), detail }
    }
}

pub fn replies(command: &[Vec<u8>], mut replies: Both<Frame>) -> Result<(), Difference> {
    let is_wrapped =
        command.len() > 3 && WRAPPERS.iter().any(|script| script.as_bytes() == command[1]);
    let name = name(if is_wrapped { &command[3..] } else { command });
    replies.each(|reply| match &*name {
        "KEYS" | "HKEYS" | "HVALS" | "SMEMBERS" | "SUNION" | "SINTER" | "SDIFF" => reply.sort(1),
        "HGETALL" => reply.sort(2),
        "ZSCAN" => reply.normalise_scores(),
        "XINFO" => reply.keep_stable_stream_fields(),
        "XPENDING" => reply.remove_idle_times(),
        _ => {}
    });

    if name.starts_with('Z') || name.starts_with("BZ") {
        replies.each(normalise_odd_scores);
    }

    let agree = match (&*name, replies.ours.integer(), replies.redis.integer()) {
        ("TTL" | "EXPIRETIME", Some(ours), Some(redis)) => are_same_time(ours, redis, 1),
        ("PTTL" | "PEXPIRETIME", Some(ours), Some(redis)) => are_same_time(ours, redis, 1000),
        _ => replies.ours == replies.redis,
    };
    if agree { Ok(()) } else { Err(Difference::between(command, &replies)) }
}

pub fn contents(Both { ours, redis }: Both<Contents>) -> Result<(), Difference> {
    for key in ours.keys().chain(redis.keys()) {
        let values = Both { ours: ours.get(key), redis: redis.get(key) };
        let agree = values.ours.zip(values.redis).is_some_and(|(ours, redis)| {
            ours.replies == redis.replies
                && are_same_time(ours.deadline_ms, redis.deadline_ms, 1000)
        });
        if !agree {
            let detail = format!("ours:  {}\nRedis: {}", brief(&values.ours), brief(&values.redis));
            return Err(Difference { place: format!("the data of {key:?} at the end"), detail });
        }
    }
    Ok(())
}

/// A deadline that was given as an absolute time must be exact, and so must the codes -1 and -2.
fn are_same_time(ours: i64, redis: i64, units_per_second: i64) -> bool {
    let depends_on_clock = (1..FAR_DEADLINE_SECONDS * units_per_second).contains(&redis);
    let slack = if depends_on_clock { SLACK_SECONDS * units_per_second } else { 0 };
    (redis - slack..=redis + slack).contains(&ours)
}

/// Redis keeps the sign of a zero only in a sorted set that is large or has a long member. And if a
/// score needs 16 or more digits, Redis does not always print the fewest, as the server does.
fn normalise_odd_scores(reply: &mut Frame) {
    let text = String::from_utf8_lossy(reply.head.strip_prefix(b",").unwrap_or(&reply.body));
    let has_many_digits = text.contains('.') && text.matches(char::is_numeric).count() >= 16;
    if let Ok(score) = text.parse::<f64>()
        && (matches!(&*text, "0" | "-0") || has_many_digits)
    {
        reply.set_score(score);
    }
    for item in &mut reply.items {
        normalise_odd_scores(item);
    }
}

fn brief(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take(1500).collect()
}

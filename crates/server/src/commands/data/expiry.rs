//! The commands that set and show deadlines, and the ways in which a client can give one.

use bytes::Bytes;

use crate::abort::{Abort, Outcome, mistake};
use crate::commands::arguments::{integer, keyword, quoted};
use crate::commands::context::Context;
use crate::data::EventClass;
use crate::store::{LAST_DEADLINE, Millis};

/// What the number in an argument or a reply means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeFormat {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

/// The options of `EXPIRE`.
#[derive(Default)]
struct Conditions {
    only_without_deadline: bool,
    only_with_deadline: bool,
    only_later: bool,
    only_earlier: bool,
}

impl TimeFormat {
    /// That of an option of `SET` or `GETEX`.
    pub fn of_option(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// The deadline that a positive number stands for.
    pub fn positive_deadline(self, context: &Context, text: &[u8]) -> Outcome<Millis> {
        match integer(text)? {
            ..=0 => Err(invalid_time(context)),
            number => self.deadline(context, number),
        }
    }

    /// A deadline beyond the last that the store takes becomes that one.
    fn deadline(self, context: &Context, number: i64) -> Outcome<Millis> {
        let origin = self.origin(context)? as i64;
        let millis =
            number.checked_mul(self.unit() as i64).and_then(|millis| millis.checked_add(origin));
        let millis = millis.ok_or_else(|| invalid_time(context))?;
        Ok(millis.clamp(0, LAST_DEADLINE as i64) as Millis)
    }

    fn unit(self) -> Millis {
        match self {
            Self::Seconds | Self::UnixSeconds => 1000,
            Self::Millis | Self::UnixMillis => 1,
        }
    }

    fn origin(self, context: &Context) -> Outcome<Millis> {
        match self {
            Self::Seconds | Self::Millis => Ok(context.data.view.now()?),
            Self::UnixSeconds | Self::UnixMillis => Ok(0),
        }
    }
}

fn invalid_time(context: &Context) -> Abort {
    mistake!("ERR invalid expire time in '{}' command", context.name)
}

impl Conditions {
    fn parse(options: &[Bytes]) -> Outcome<Self> {
        let mut conditions = Self::default();
        for option in options {
            match &keyword(option)[..] {
                b"NX" => conditions.only_without_deadline = true,
                b"XX" => conditions.only_with_deadline = true,
                b"GT" => conditions.only_later = true,
                b"LT" => conditions.only_earlier = true,
                _ => return Err(mistake!("ERR Unsupported option {}", quoted(option))),
            }
        }

        let compares = conditions.only_later || conditions.only_earlier;
        if conditions.only_without_deadline && (conditions.only_with_deadline || compares) {
            return Err(Abort::mistake(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if conditions.only_later && conditions.only_earlier {
            return Err(Abort::mistake(
                "ERR GT and LT options at the same time are not compatible",
            ));
        }
        Ok(conditions)
    }

    fn allow(&self, old: Option<Millis>, new: Millis) -> bool {
        match old {
            None => !self.only_with_deadline && !self.only_later,
            Some(_) if self.only_without_deadline => false,
            Some(old) if self.only_later => new > old,
            Some(old) if self.only_earlier => new < old,
            Some(_) => true,
        }
    }
}

pub(crate) fn expire(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_deadline(context, arguments, TimeFormat::Seconds)
}

pub(crate) fn pexpire(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_deadline(context, arguments, TimeFormat::Millis)
}

pub(crate) fn expireat(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_deadline(context, arguments, TimeFormat::UnixSeconds)
}

pub(crate) fn pexpireat(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_deadline(context, arguments, TimeFormat::UnixMillis)
}

pub(crate) fn ttl(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    show_deadline(context, &arguments[0], TimeFormat::Seconds)
}

pub(crate) fn pttl(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    show_deadline(context, &arguments[0], TimeFormat::Millis)
}

pub(crate) fn expiretime(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    show_deadline(context, &arguments[0], TimeFormat::UnixSeconds)
}

pub(crate) fn pexpiretime(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    show_deadline(context, &arguments[0], TimeFormat::UnixMillis)
}

pub(crate) fn persist(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let had_deadline = remove_deadline(context, &arguments[0])?;
    context.replies.flag(had_deadline);
    Ok(())
}

/// Returns whether the key had one.
pub(super) fn remove_deadline(context: &mut Context, name: &Bytes) -> Outcome<bool> {
    let key = context.key(name);
    if context.data.deadline(&key)?.is_none() {
        return Ok(false);
    }
    context.data.set_deadline(&key, None)?;
    context.data.notify(&key, EventClass::Generic, "persist");
    Ok(true)
}

/// The key must be there. A deadline that has passed deletes it.
pub(super) fn apply_deadline(context: &mut Context, name: &Bytes, deadline: Millis) -> Outcome {
    let key = context.key(name);
    if deadline <= context.data.view.now()? {
        return context.delete(&key).map(drop);
    }
    context.data.set_deadline(&key, Some(deadline))?;
    context.data.notify(&key, EventClass::Generic, "expire");
    Ok(())
}

fn set_deadline(context: &mut Context, arguments: &[Bytes], format: TimeFormat) -> Outcome {
    let conditions = Conditions::parse(&arguments[2..])?;
    let deadline = format.deadline(context, integer(&arguments[1])?)?;

    let key = context.key(&arguments[0]);
    let applies =
        context.data.exists(&key)? && conditions.allow(context.data.deadline(&key)?, deadline);
    if applies {
        apply_deadline(context, &arguments[0], deadline)?;
    }
    context.replies.flag(applies);
    Ok(())
}

fn show_deadline(context: &mut Context, name: &Bytes, format: TimeFormat) -> Outcome {
    let key = context.key(name);
    let number = match context.data.deadline(&key)? {
        Some(deadline) => {
            let millis = deadline.saturating_sub(format.origin(context)?);
            ((millis + format.unit() / 2) / format.unit()) as i64
        }
        None if context.data.exists(&key)? => -1,
        None => -2,
    };
    context.replies.integer(number);
    Ok(())
}

//! Publishing and subscribing. `execution/effects.rs` delivers the messages.

use bytes::Bytes;

use crate::abort::{Outcome, mistake};
use crate::clients::{Message, Subscription};
use crate::commands::arguments::{pattern, wrong_arity};
use crate::commands::session::Session;
use crate::glob;
use crate::shared::ITEM_OVERHEAD_BYTES;

/// Each message's channel is matched against every pattern.
const MAX_CHANNEL_BYTES: usize = 64 << 10;

pub(crate) fn subscribe(session: &mut Session, channels: &[Bytes]) -> Outcome {
    channels.iter().try_for_each(check_channel)?;
    add(session, channels, Subscription::Channel, "subscribe")
}

pub(crate) fn psubscribe(session: &mut Session, patterns: &[Bytes]) -> Outcome {
    patterns.iter().try_for_each(|text| pattern(text).map(drop))?;
    add(session, patterns, Subscription::Pattern, "psubscribe")
}

pub(crate) fn unsubscribe(session: &mut Session, channels: &[Bytes]) -> Outcome {
    remove(session, channels, Subscription::Channel, "unsubscribe")
}

pub(crate) fn punsubscribe(session: &mut Session, patterns: &[Bytes]) -> Outcome {
    remove(session, patterns, Subscription::Pattern, "punsubscribe")
}

pub(crate) fn publish(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let channel = &arguments[0];
    check_channel(channel)?;
    let recipient_count = session.shared.channels.recipients(channel).count();
    if recipient_count > 0 {
        session.shared.queue_message(Message {
            channel: channel.clone(),
            payload: arguments[1].clone(),
            database: None,
        })?;
    }
    session.replies().integer(recipient_count);
    Ok(())
}

pub(crate) fn channels(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let pattern = match arguments {
        [] => &b"*"[..],
        [text] => pattern(text)?,
        _ => return Err(wrong_arity("pubsub|channels")),
    };
    let names = session.shared.channels.names(Subscription::Channel);
    session
        .client
        .output
        .replies
        .bulks(&Vec::from_iter(names.filter(|name| glob::matches(pattern, name))))
}

pub(crate) fn numsub(session: &mut Session, channels: &[Bytes]) -> Outcome {
    let replies = &mut session.client.output.replies;
    replies.array(2 * channels.len());
    for channel in channels {
        replies.bulk(channel)?;
        replies.integer(session.shared.channels.subscriber_count(channel));
    }
    Ok(())
}

pub(crate) fn numpat(session: &mut Session, _: &[Bytes]) -> Outcome {
    let count = session.shared.channels.names(Subscription::Pattern).len();
    session.replies().integer(count);
    Ok(())
}

fn check_channel(name: &Bytes) -> Outcome {
    if name.len() > MAX_CHANNEL_BYTES {
        return Err(mistake!("ERR a channel's name has at most {MAX_CHANNEL_BYTES} bytes"));
    }
    Ok(())
}

fn add(session: &mut Session, names: &[Bytes], kind: Subscription, verb: &str) -> Outcome {
    reserve(session, names)?;
    for name in names {
        session.shared.subscribe(session.client, kind, name);
        confirm(session, verb, Some(name));
    }
    Ok(())
}

/// Without `names`, it ends all subscriptions of the kind.
fn remove(session: &mut Session, names: &[Bytes], kind: Subscription, verb: &str) -> Outcome {
    reserve(session, names)?;
    let names = match names {
        [] => Vec::from_iter(session.client.subscriptions[kind as usize].iter().cloned()),
        _ => names.to_vec(),
    };
    for name in &names {
        session.shared.unsubscribe(session.client, kind, name);
        confirm(session, verb, Some(name));
    }
    if names.is_empty() {
        confirm(session, verb, None);
    }
    Ok(())
}

/// A subscription is not undone, so the memory for it and for its confirmation is checked first.
fn reserve(session: &mut Session, names: &[Bytes]) -> Outcome {
    session.replies().charge(names.iter().map(|name| 2 * name.len() + ITEM_OVERHEAD_BYTES).sum())
}

fn confirm(session: &mut Session, verb: &str, name: Option<&Bytes>) {
    let count = session.client.subscription_count();
    let replies = session.replies();
    replies.push(3);
    replies.text(verb);
    match name {
        Some(name) => replies.text(name),
        None => replies.null(),
    }
    replies.integer(count);
}

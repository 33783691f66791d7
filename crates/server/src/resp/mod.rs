//! RESP, the wire format of Redis: a parser of requests, a writer of replies, and numbers as text.
//!
//! The published crates for RESP parse any nesting, and only whole messages. A server needs flat
//! requests, and must know the size of each before it makes room for it.

mod inline;
pub(crate) mod long_double;
pub(crate) mod number;
mod reply;
mod request;

pub(crate) use reply::{Protocol, Replies, ReplyLimit, failure_text};
pub(crate) use request::{Parsed, Parser, Request, copy_request, size_of_request};

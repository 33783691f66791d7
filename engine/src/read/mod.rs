//! Reads of one keyspace at one moment.

mod reading;
mod scan;

pub(crate) use reading::Reading;
pub(crate) use scan::Scan;

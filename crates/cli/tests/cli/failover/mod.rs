//! `serve --standby`, `serve --failover-after` and `promote`.

mod group;
mod refusals;
mod services;

//! Backup, restore and salvage. The tamper tests check them under every attack.

mod backup;
mod salvage;
mod support;
mod targets;

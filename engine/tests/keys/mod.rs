//! Key slots, their rotation, and data keys.

#[cfg(unix)]
mod cache;
#[cfg(unix)]
mod key_directory;
mod reencryption;
mod revocation;
#[cfg(unix)]
mod services;
mod slots;
mod sources;
mod support;

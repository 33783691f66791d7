//! Reads what the user gives: files, standard input, secrets, sizes and durations.

mod bytes;
mod file;
mod secrets;
mod size;
mod ttl;

pub use bytes::{parse_bits, parse_hex, parse_user_data};
pub use file::{Input, read_file};
pub use secrets::{read_key, read_passphrase, read_passphrase_text, read_password};
pub use size::{parse_disk_size, parse_retention, parse_size};
pub use ttl::parse_ttl;

//! The options of `serve`. Each is also a key of the configuration file, under its long name.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use rustix::fs::Mode;
use sealstone::Builder;
use sealstone_server::{DescriptorBudget, Limits};

use crate::daemon::descriptors;
use crate::failure::Failure;
use crate::input::{parse_size, parse_ttl};
use crate::open::{self, Offloading, StoreOptions};
use crate::output::logs::LogOptions;

const MAX_DEFAULT_STRING_CACHE_BYTES: u64 = 256 << 20;

#[derive(Args)]
#[command(group(ArgGroup::new("place").required(true).multiple(true)))]
pub struct Options {
    /// The store, unless --config names it
    pub(super) dir: PathBuf,
    /// Fail if the store is missing, instead of creating an empty one
    #[arg(long)]
    pub(super) no_create: bool,
    /// Take users, and the options that are not given here, from this TOML file
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Listen on a Unix socket
    #[arg(long, value_name = "PATH", group = "place")]
    pub(super) socket: Option<PathBuf>,
    /// Who may reach that socket, in octal
    #[arg(long, value_name = "MODE", default_value = "600", value_parser = parse_mode)]
    pub(super) socket_mode: Mode,
    /// Listen on HOST:PORT, with TLS and for authenticated clients; with --host-link, write host:
    #[arg(long, value_name = "ADDRESS", group = "place", requires = "tls_cert")]
    pub(super) listen: Option<String>,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    pub(super) tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
    /// Demand of TLS clients a certificate from this authority
    #[arg(long, value_name = "FILE", requires = "listen")]
    pub(super) client_ca: Option<PathBuf>,
    /// Demand the password in this file of all clients who name no user
    #[arg(long, value_name = "FILE")]
    pub(super) client_password_file: Option<PathBuf>,
    /// Serve /metrics, /health and /writer on HOST:PORT, in plain HTTP and to anyone
    #[arg(long, value_name = "ADDRESS")]
    pub(super) metrics: Option<String>,
    /// How often to ask the anchor whether another writer has taken over
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_ttl)]
    pub(super) anchor_check_interval: Duration,
    /// Share the store and its anchor with other servers, and serve reads until `sealstone promote`
    #[arg(long)]
    standby: bool,
    /// Like --standby, and also take over once the writer has been silent for this long, such as 10s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) failover_after: Option<Duration>,
    /// What a write survives once it is answered [default: os; anchored with an anchor; disk with a TPM anchor]
    #[arg(long)]
    durability: Option<Durability>,
    /// The keyspace notifications to send from the start, in Redis's letters, such as Ex
    #[arg(long, value_name = "LETTERS")]
    pub(super) notify_keyspace_events: Option<String>,
    /// The size of the cache, such as 1GiB
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    cache: u64,
    /// The size of a second cache, of decrypted strings [default: four times --cache, and at most 256MiB; none with --trusted-memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    string_cache: Option<u64>,
    /// Keep the store's plaintext and index within this much memory, and all else sealed, as an enclave does
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    trusted_memory: Option<u64>,
    /// The size at which recent writes go into a table
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    pub(super) write_buffer: u64,
    /// How much `sealstone reencrypt` rewrites in a second
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    pub(super) reencryption_rate: u64,
    #[command(flatten)]
    limits: LimitOptions,
    #[command(flatten)]
    pub(super) logs: LogOptions,
    #[command(flatten)]
    offloading: Offloading,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitOptions {
    /// How many clients may be connected
    #[arg(long, value_name = "N", default_value_t = Limits::default().connections)]
    max_connections: usize,
    /// How long a client may be silent
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    idle_time: Duration,
    /// The memory for the requests and replies of all clients together
    #[arg(long, value_name = "SIZE", default_value_t = Limits::default().memory_bytes as u64, value_parser = parse_size)]
    client_memory: u64,
    /// How long a script may run
    #[arg(long, value_name = "TIME", default_value_t = Limits::default().script_time.into())]
    script_time: humantime::Duration,
    /// The memory that a script may use
    #[arg(long, value_name = "SIZE", default_value_t = Limits::default().script_bytes as u64, value_parser = parse_size)]
    script_memory: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Durability {
    Buffered,
    Os,
    Disk,
    Anchored,
}

impl Options {
    pub(super) fn has_failover(&self) -> bool {
        self.standby || self.failover_after.is_some()
    }

    /// For a store whose anchor does not wear out.
    pub(super) fn acknowledges_unanchored_writes(&self) -> bool {
        !matches!(self.durability, None | Some(Durability::Anchored))
    }

    /// Raises the limit on open files for the clients, as far as it goes.
    pub(super) fn make_room(&self) -> DescriptorBudget {
        let reserved = Limits::default().reserved_descriptors;
        descriptors::make_room(self.limits.max_connections, 1, reserved)
    }

    pub(super) fn limits(&self, budget: &DescriptorBudget) -> Limits {
        let mut limits = Limits::default();
        limits.connections = budget.connections;
        limits.idle_time = self.limits.idle_time;
        limits.memory_bytes = self.limits.client_memory as usize;
        let default_string_cache = match self.trusted_memory {
            Some(_) => 0,
            None => self.cache.saturating_mul(4).min(MAX_DEFAULT_STRING_CACHE_BYTES),
        };
        limits.string_cache_bytes = self.string_cache.unwrap_or(default_string_cache) as usize;
        limits.script_time = self.limits.script_time.into();
        limits.script_bytes = self.limits.script_memory as usize;
        limits
    }

    pub(super) fn builder(
        &self,
        store: &StoreOptions,
        budget: &DescriptorBudget,
    ) -> Result<Builder, Failure> {
        let mut builder = store
            .builder(open::Mode::Create)?
            .create_if_missing(!self.no_create)
            .cache_size(self.cache as usize)
            .reencryption_rate(self.reencryption_rate as usize);
        if let Some(bytes) = self.trusted_memory {
            builder = builder.trusted_memory(bytes as usize);
        }
        if let Some(durability) = self.durability {
            builder = builder.durability(durability.into());
        }
        if budget.reserved < Limits::default().reserved_descriptors {
            // The other two thirds are for logs, tables that are being written, services and the
            // process itself.
            builder = builder.max_open_files((budget.reserved / 3).max(1));
        }
        self.offloading.apply(store, builder)
    }
}

fn parse_mode(text: &str) -> Result<Mode, &'static str> {
    match u16::from_str_radix(text.trim().trim_start_matches("0o"), 8) {
        Ok(bits @ ..=0o777) => Ok(Mode::from_raw_mode(bits.into())),
        _ => Err("write three octal digits, such as 660"),
    }
}

impl From<Durability> for sealstone::Durability {
    fn from(durability: Durability) -> Self {
        match durability {
            Durability::Buffered => Self::Buffered,
            Durability::Os => Self::Os,
            Durability::Disk => Self::Disk,
            Durability::Anchored => Self::Anchored,
        }
    }
}

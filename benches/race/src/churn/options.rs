//! The sizes and times of the churn workloads, as command-line options.

use std::time::Duration;

use clap::{Args, value_parser};

#[derive(Args)]
pub struct Options {
    /// The lengths of the queue's runs, in jobs
    #[arg(long, value_delimiter = ',', default_value = "1000,1000000", value_parser = value_parser!(u64).range(1..))]
    pub queue_jobs: Vec<u64>,
    /// How many jobs stand in the queue throughout a run
    #[arg(long, value_delimiter = ',', default_value = "0,10000")]
    pub queue_backlogs: Vec<u64>,
    /// When a run of the queue is cut off
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = seconds)]
    pub queue_limit: Duration,
    /// How long the threads increment the counter, and how long they put it
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    pub counter_time: Duration,
    /// How much large-values loads
    #[arg(long, value_name = "MIB", default_value_t = 2048, value_parser = value_parser!(u32).range(1..))]
    pub large_live: u32,
    /// How much large-values overwrites
    #[arg(long, value_name = "MIB", default_value_t = 8192, value_parser = value_parser!(u32).range(1..))]
    pub large_overwrite: u32,
    /// A store is at rest once it has written nothing for this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub idle: Duration,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}

//! Random commands get the same replies from the server as from Redis, and leave the same data.

mod compare;
mod pair;
mod shrink;
mod steps;
mod template;
mod words;

use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::services::RedisServer;

const STEPS: usize = 1200;

#[test]
#[ignore = "needs Redis: cargo xtask services"]
fn random_commands_do_what_they_do_in_redis() {
    // Redis checks the timeouts of blocking commands at this frequency.
    let redis = RedisServer::start("--hz 500");
    for_each_seed(template::families().len() as u64, |seed| {
        let steps = steps::random(seed, STEPS);
        if let Err(difference) = pair::run(&redis, &steps) {
            panic!("{}", shrink::short_replay(&redis, steps, difference));
        }
    });
}

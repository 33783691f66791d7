//! `math.random`, with a state for each run. It is POSIX's `lrand48`, so a seed gives the same numbers as in Redis.

use std::hash::{BuildHasher, RandomState};

use crate::error::{Error, Result};
use crate::vm::{Native, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[("random", random), ("randomseed", seed)];

fn random(stack: &mut Stack) -> Result<usize> {
    let fraction = next_fraction(stack);
    let (low, high) = match stack.argument_count() {
        0 => return stack.results(&[Value::Number(fraction)]),
        1 => (1.0, stack.integer_argument(1)? as f64),
        2 => (stack.integer_argument(1)? as f64, stack.integer_argument(2)? as f64),
        _ => return Err(Error::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Error::argument(stack.argument_count(), "interval is empty"));
    }
    stack.results(&[Value::Number((fraction * (high - low + 1.0)).floor() + low)])
}

fn seed(stack: &mut Stack) -> Result<usize> {
    let seed = stack.integer_argument(1)? as u32;
    stack.run_state().random = Some(u64::from(seed) << 16 | 0x330e);
    Ok(0)
}

fn next_fraction(stack: &Stack) -> f64 {
    const MAX: u64 = i32::MAX as u64;
    let mut run = stack.run_state();
    let state = run.random.get_or_insert_with(|| RandomState::new().hash_one(()));
    *state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) % (1 << 48);
    ((*state >> 17) % MAX) as f64 / MAX as f64
}

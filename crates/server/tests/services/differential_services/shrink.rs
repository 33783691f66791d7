//! Finds a few steps of a failed run that still show its difference.

use sealstone_testkit::services::RedisServer;

use super::compare::Difference;
use super::pair;
use super::steps::Step;

/// The steps that are needed, one on each line, and then the difference.
pub fn short_replay(
    redis: &RedisServer,
    mut steps: Vec<Step>,
    mut difference: Difference,
) -> String {
    let mut still_differs = |steps: &[Step]| match pair::run(redis, steps) {
        Err(found) if found.place == difference.place => {
            difference = found;
            true
        }
        _ => false,
    };

    steps = shrink(steps, &mut still_differs);
    for at in 0..steps.len() {
        let Step::Send { connection, commands } = steps[at].clone() else { continue };
        let commands = shrink(commands, |commands| {
            steps[at] = Step::Send { connection, commands: commands.into() };
            still_differs(&steps)
        });
        steps[at] = Step::Send { connection, commands };
    }

    let lines: String = steps.iter().map(|step| format!("{step}\n")).collect();
    format!(
        "after these steps:\n{lines}the servers differ in {}\n{}",
        difference.place, difference.detail
    )
}

/// Removes ever shorter runs of items, for as long as `still_fails` holds without them.
fn shrink<T: Clone>(mut items: Vec<T>, mut still_fails: impl FnMut(&[T]) -> bool) -> Vec<T> {
    let mut length = items.len();
    while length > 1 {
        length = length.div_ceil(2);
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(length);
            let rest = [&items[..start], &items[end..]].concat();
            if still_fails(&rest) {
                items = rest;
            }
            end = start;
        }
    }
    items
}

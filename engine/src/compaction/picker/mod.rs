//! The pickers, which decide what to compact. Each reads only table records and options, does no
//! I/O, and returns a plan.
//!
//! | Module | Decides |
//! |---|---|
//! | [`automatic`] | Which keyspace to compact in the background, with the picker of its style |
//! | [`levelled`], [`tiered`], [`fifo`] | Which of that keyspace's tables to start from |
//! | [`manual`] | The steps of `Db::compact`, and of reclaiming space in the background |
//! | [`value_garbage`] | Which value files to give up, and which table to rewrite for that |
//! | [`scattered_values`] | Which value files an ordinary merge empties on its way |
//! | [`purge`](mod@purge) | Which table to rewrite without its expired entries |
//! | [`rekey`](mod@rekey) | Which file to rewrite under a new data key |
//! | [`planner`] | The rest of a plan: the other inputs, merge or move, and where to cut the output |
//! | [`level_targets`], [`sizes`] | How large each level should be, and how large a table counts as |
//! | [`busy_levels`] | Which levels are taken by running compactions |

mod automatic;
mod busy_levels;
mod fifo;
mod level_targets;
mod levelled;
mod manual;
mod planner;
mod purge;
mod rekey;
mod scattered_values;
mod sizes;
#[cfg(test)]
mod tests;
mod tiered;
mod value_garbage;

pub(crate) use automatic::{is_due, pick, pick_level0};
pub(crate) use busy_levels::BusyLevels;
pub(crate) use manual::ManualCompaction;
pub(crate) use purge::purge;
pub(crate) use rekey::rekey;
pub(crate) use value_garbage::has_excess_value_garbage;

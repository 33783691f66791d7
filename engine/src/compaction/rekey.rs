use super::{Busy, Compaction, Step};
use crate::keyring::FileKey;
use crate::manifest::Position;
use crate::version::View;

/// Rewrites one table whose key `is_due`, where it is. Moving it would keep the key.
pub(crate) fn rekey(view: &View, busy: &Busy, is_due: &dyn Fn(&FileKey) -> bool) -> Step {
    let mut step = Step::Done;
    for space in view.spaces() {
        for (index, run) in space.levels.runs().iter().enumerate() {
            let Some(table) = run.tables.iter().find(|table| is_due(&table.meta.key)) else {
                continue;
            };
            let (level, rank) = space.levels.place(index);
            let job = Compaction::in_place(space, Position::new(space.meta.id, level, rank), table);
            if !busy.of(space.meta.id).meets(job.claim.levels) {
                return Step::Run(job);
            }
            step = Step::Wait;
        }
    }
    step
}

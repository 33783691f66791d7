//! The names that `--workloads` takes, which are of two kinds.

use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::churn::Churn;
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub enum Selection {
    /// Shares the store that the fill makes.
    OnFill(Workload),
    /// Makes stores of its own.
    Churn(Churn),
}

impl Selection {
    pub fn on_fill(&self) -> Option<Workload> {
        match *self {
            Self::OnFill(workload) => Some(workload),
            Self::Churn(_) => None,
        }
    }

    pub fn churn(&self) -> Option<Churn> {
        match *self {
            Self::OnFill(_) => None,
            Self::Churn(churn) => Some(churn),
        }
    }
}

impl ValueEnum for Selection {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Selection>> = LazyLock::new(|| {
            let on_fill = Workload::value_variants().iter().copied().map(Selection::OnFill);
            let churn = Churn::value_variants().iter().copied().map(Selection::Churn);
            on_fill.chain(churn).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::OnFill(workload) => workload.to_possible_value(),
            Self::Churn(churn) => churn.to_possible_value(),
        }
    }
}

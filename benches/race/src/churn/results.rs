//! The outcomes of a churn trial, and tables of them with a column for each engine.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Trial;
use crate::engines::Contender;
use crate::report::{Summary, Table};

#[derive(Serialize, Deserialize)]
pub struct Results<T: Trial> {
    pub trial: T,
    /// An outcome for each round.
    engines: BTreeMap<Contender, Vec<T::Outcome>>,
}

pub struct Row {
    title: String,
    cells: BTreeMap<Contender, String>,
}

impl<T: Trial> Results<T> {
    pub fn new(trial: T, outcomes: Vec<(Contender, T::Outcome)>) -> Self {
        let mut engines = BTreeMap::<_, Vec<_>>::new();
        for (contender, outcome) in outcomes {
            engines.entry(contender).or_default().push(outcome);
        }
        Self { trial, engines }
    }

    pub fn row(&self, title: &str, cell: impl Fn(&[T::Outcome]) -> String) -> Row {
        let cells = self.engines.iter().map(|(contender, rounds)| (*contender, cell(rounds)));
        Row { title: title.into(), cells: cells.collect() }
    }

    pub fn medians(&self, title: &str, figure: impl Fn(&T::Outcome) -> f64) -> Row {
        self.row(title, |rounds| format!("{:.2}", Summary::of(rounds, &figure).median))
    }

    pub fn medians_with_spread(&self, title: &str, figure: impl Fn(&T::Outcome) -> f64) -> Row {
        self.row(title, |rounds| Summary::of(rounds, &figure).to_string())
    }
}

/// An engine that took no part in a row gets "n/a" there.
pub fn write_table(f: &mut fmt::Formatter<'_>, corner: &str, rows: &[Row]) -> fmt::Result {
    let contenders: BTreeSet<_> = rows.iter().flat_map(|row| row.cells.keys()).collect();
    let mut heading = vec![corner.to_owned()];
    heading.extend(contenders.iter().map(ToString::to_string));
    let mut lines = vec![heading];
    for row in rows {
        let mut line = vec![row.title.clone()];
        for contender in &contenders {
            line.push(row.cells.get(contender).map_or("n/a", String::as_str).to_owned());
        }
        lines.push(line);
    }
    write!(f, "{}", Table(&lines))
}

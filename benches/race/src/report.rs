//! Medians, spreads and ratios, as Markdown tables and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::churn;
use crate::data::Shape;
use crate::engine_run::{Outcome, Timing};
use crate::engines::Contender;
use crate::workload::Workload;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub machine: String,
    rounds: usize,
    pub sections: Vec<Section>,
    #[serde(default)]
    pub churn: Vec<churn::Section>,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    pub shape: Shape,
    pub threads: usize,
    pub workloads: Vec<Row>,
    resources: BTreeMap<Contender, Resources>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub workload: Workload,
    pub engines: BTreeMap<Contender, Speed>,
    /// Sealstone's median throughput over that of the faster peer.
    pub ratio: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Speed {
    pub operations_per_second: Summary,
    p50_micros: Summary,
    p99_micros: Summary,
    p999_micros: Summary,
}

#[derive(Serialize, Deserialize)]
struct Resources {
    space_bytes: Summary,
    write_amplification: Summary,
    peak_memory_bytes: Summary,
    fetched_bytes: Summary,
    reopen_seconds: Summary,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Summary {
    pub fn of<T>(samples: &[T], figure: impl Fn(&T) -> f64) -> Self {
        let mut figures: Vec<_> = samples.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        let last = figures.len() - 1;
        let median = figures[last / 2].midpoint(figures[last.div_ceil(2)]);
        Self { median, least: figures[0], most: figures[last] }
    }

    fn in_thousands(&self) -> Self {
        Self { median: self.median / 1e3, least: self.least / 1e3, most: self.most / 1e3 }
    }
}

/// The median, and half the range as a percentage of it.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} ±{:.0}%", self.median, 50.0 * (self.most - self.least) / self.median)
    }
}

impl Report {
    pub fn new(rounds: usize) -> Self {
        Self { machine: crate::process::machine(), rounds, sections: Vec::new(), churn: Vec::new() }
    }

    pub fn add(
        &mut self,
        shape: Shape,
        threads: usize,
        outcomes: &[(Contender, Outcome)],
    ) -> &Section {
        let mut rounds = BTreeMap::<_, Vec<_>>::new();
        for (contender, outcome) in outcomes {
            rounds.entry(*contender).or_default().push(outcome);
        }
        let workloads: BTreeSet<_> =
            outcomes.iter().flat_map(|o| &o.1.timings).map(|t| t.workload).collect();
        let workloads = workloads.into_iter().map(|workload| Row::new(workload, &rounds)).collect();
        let resources =
            rounds.iter().map(|(contender, rounds)| (*contender, Resources::new(rounds))).collect();
        self.sections.push(Section { shape, threads, workloads, resources });
        &self.sections[self.sections.len() - 1]
    }
}

impl Row {
    fn new(workload: Workload, rounds: &BTreeMap<Contender, Vec<&Outcome>>) -> Self {
        let speed = |rounds: &[&Outcome]| {
            let timings = rounds.iter().flat_map(|outcome| &outcome.timings);
            let timings: Vec<&Timing> =
                timings.filter(|timing| timing.workload == workload).collect();
            Speed {
                operations_per_second: Summary::of(&timings, |timing| timing.operations_per_second),
                p50_micros: Summary::of(&timings, |timing| timing.p50_micros),
                p99_micros: Summary::of(&timings, |timing| timing.p99_micros),
                p999_micros: Summary::of(&timings, |timing| timing.p999_micros),
            }
        };
        let engines: BTreeMap<_, _> =
            rounds.iter().map(|(name, rounds)| (*name, speed(rounds))).collect();
        let peers = engines.iter().filter(|(contender, _)| contender.is_peer());
        let faster_peer =
            peers.map(|(_, speed)| speed.operations_per_second.median).reduce(f64::max);
        let ours =
            engines.get(&Contender::Sealstone).map(|speed| speed.operations_per_second.median);
        Self { workload, ratio: ours.zip(faster_peer).map(|(ours, peer)| ours / peer), engines }
    }
}

impl Resources {
    fn new(rounds: &[&Outcome]) -> Self {
        Self {
            space_bytes: Summary::of(rounds, |o| o.space_bytes as f64),
            write_amplification: Summary::of(rounds, |o| o.write_amplification),
            peak_memory_bytes: Summary::of(rounds, |o| o.peak_memory_bytes as f64),
            fetched_bytes: Summary::of(rounds, |o| o.fetched_bytes as f64),
            reopen_seconds: Summary::of(rounds, |o| o.reopen_seconds),
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MIB: f64 = (1 << 20) as f64;
        let heading = |title: &str| -> Vec<String> {
            std::iter::once(title.into())
                .chain(self.resources.keys().map(Contender::to_string))
                .collect()
        };
        let cells = |row: &Row, cell: fn(&Speed) -> String| -> Vec<String> {
            std::iter::once(row.workload.name()).chain(row.engines.values().map(cell)).collect()
        };
        writeln!(f, "\n## {}, {} client thread(s)", self.shape, self.threads)?;

        let mut throughput =
            vec![[heading("thousand op/s"), vec!["over faster peer".into()]].concat()];
        let mut latency = vec![heading("p50 / p99 / p99.9, µs")];
        for row in &self.workloads {
            let speeds = cells(row, |speed| speed.operations_per_second.in_thousands().to_string());
            throughput.push(
                [speeds, vec![row.ratio.map_or("".into(), |ratio| format!("{ratio:.2}×"))]]
                    .concat(),
            );
            latency.push(cells(row, |speed| {
                format!(
                    "{:.1} / {:.1} / {:.0}",
                    speed.p50_micros.median, speed.p99_micros.median, speed.p999_micros.median
                )
            }));
        }
        let resource = |title: &str, figure: fn(&Resources) -> f64| -> Vec<String> {
            let figures =
                self.resources.values().map(|resources| format!("{:.1}", figure(resources)));
            std::iter::once(title.into()).chain(figures).collect()
        };
        let resources = [
            heading("resources"),
            resource("space, MiB", |r| r.space_bytes.median / MIB),
            resource("write amplification", |r| r.write_amplification.median),
            resource("peak memory, MiB", |r| r.peak_memory_bytes.median / MIB),
            resource("read from disk, MiB", |r| r.fetched_bytes.median / MIB),
            resource("reopen and read, ms", |r| r.reopen_seconds.median * 1e3),
        ];
        write!(f, "{}{}{}", Table(&throughput), Table(&latency), Table(&resources))
    }
}

/// Markdown, with the first row as its heading.
pub struct Table<'a>(pub &'a [Vec<String>]);

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.0;
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let rule: Vec<_> = (0..rows[0].len()).map(|column| "-".repeat(width(column))).collect();
        writeln!(f)?;
        for row in [&rows[0], &rule].into_iter().chain(&rows[1..]) {
            write!(f, "| {:1$} |", row[0], width(0))?;
            for (column, cell) in row.iter().enumerate().skip(1) {
                write!(f, " {cell:>0$} |", width(column))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_compares_medians_with_the_faster_peer() {
        let outcome = |contender, operations_per_second| {
            let timing = Timing {
                workload: Workload::Readrandom,
                operations_per_second,
                p50_micros: 1.0,
                p99_micros: 1.0,
                p999_micros: 1.0,
            };
            (contender, Outcome { timings: vec![timing], ..Outcome::default() })
        };
        let outcomes = [
            outcome(Contender::Sealstone, 900.0),
            outcome(Contender::Sealstone, 100.0),
            outcome(Contender::Sealstone, 300.0),
            outcome(Contender::SealstoneBuffered, 5000.0),
            outcome(Contender::Rocksdb, 50.0),
            outcome(Contender::Fjall, 100.0),
            outcome(Contender::Fjall, 300.0),
        ];
        let mut report = Report::new(3);
        assert_eq!(
            report.add("1000x16".parse().unwrap(), 1, &outcomes).workloads[0].ratio,
            Some(1.5)
        );
    }
}

//! Races Sealstone against plaintext RocksDB and fjall, in alternating rounds on the same keys.

mod chart;
mod churn;
mod corpus;
mod data;
mod engine_run;
mod engines;
mod process;
mod report;
mod rounds;
mod selection;
mod space;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::churn::Churn;
use crate::data::Shape;
use crate::engine_run::{EngineRun, Outcome};
use crate::engines::Contender;
use crate::report::Report;
use crate::rounds::{Rounds, Run};
use crate::selection::Selection;
use crate::workload::Workload;

#[derive(Parser)]
#[command(bin_name = "cargo xtask race", about = "Race Sealstone against RocksDB and fjall")]
struct Arguments {
    /// Data sets, as ENTRIESxVALUE_BYTES
    #[arg(long, value_delimiter = ',', default_value = "3000000x100,1000000x1024")]
    data: Vec<Shape>,
    /// Numbers of client threads
    #[arg(long, value_delimiter = ',', default_value = "1,2,8", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Vec<u16>,
    /// How often each engine runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Operations in each workload after the fill; scans and synced commits do fewer, absent keys more
    #[arg(long, default_value_t = 500_000)]
    operations: u64,
    /// The engines to run [default: sealstone,rocksdb,fjall, and sealstone-unseparated for large-values]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Contender>,
    /// The workloads to run [default: the fill and all that follow it, up to disk-commits]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Selection>,
    /// Where the stores are made
    #[arg(long, default_value = "target/race")]
    folder: PathBuf,
    /// Where the results are written, as JSON
    #[arg(long, default_value = "target/race/results.json")]
    json: PathBuf,
    /// Also draw the throughput of the first thread count, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Instead of the race, print and draw the results that this JSON file holds
    #[arg(long, value_name = "FILE")]
    saved: Option<PathBuf>,
    /// Instead of the race, compare sealing modes and compressions on the text in this JSON Lines file
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// Runs one engine once in this process, so that its memory and writes are the engine's alone
    #[arg(long, hide = true)]
    engine_run: Option<String>,
    #[command(flatten, next_help_heading = "Churn workloads")]
    churn: churn::Options,
}

impl Arguments {
    fn rounds(&self, churn: Option<Churn>) -> Rounds<'_> {
        let mut contenders = self.engines.clone();
        if contenders.is_empty() {
            contenders = vec![Contender::Sealstone, Contender::Rocksdb, Contender::Fjall];
            if churn == Some(Churn::LargeValues) {
                contenders.push(Contender::SealstoneUnseparated);
            }
        }
        Rounds { count: self.rounds, contenders, folder: &self.folder }
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(engine_run) = &arguments.engine_run {
        println!("{}", serde_json::from_str::<Run>(engine_run)?.perform()?);
        return Ok(());
    }
    std::fs::create_dir_all(&arguments.folder)?;
    if let Some(corpus) = &arguments.corpus {
        return corpus::run(corpus, &arguments.folder, arguments.rounds);
    }
    let report = match &arguments.saved {
        None => race(&arguments)?,
        Some(path) => {
            let report: Report = serde_json::from_str(&std::fs::read_to_string(path)?)?;
            for section in report.sections.iter() {
                println!("{section}");
            }
            for section in &report.churn {
                println!("{section}");
            }
            report
        }
    };
    println!("Measured on {}.", report.machine);
    if let Some(path) = &arguments.chart {
        ensure!(!report.sections.is_empty(), "the chart does not show the churn workloads");
        std::fs::write(path, chart::draw(&report))?;
    }
    Ok(())
}

fn race(arguments: &Arguments) -> Result<Report> {
    let mut report = Report::new(arguments.rounds.into());
    let workloads: Vec<_> = arguments.workloads.iter().filter_map(Selection::on_fill).collect();
    if arguments.workloads.is_empty() || !workloads.is_empty() {
        for &shape in &arguments.data {
            for &threads in &arguments.threads {
                let outcomes = fill_and_run(arguments, &workloads, shape, threads.into())?;
                println!("{}", report.add(shape, threads.into(), &outcomes));
            }
        }
    }
    for churn in arguments.workloads.iter().filter_map(Selection::churn) {
        let rounds = arguments.rounds(Some(churn));
        let section = churn.race(&arguments.churn, &arguments.data, &rounds)?;
        println!("{section}");
        report.churn.push(section);
    }
    std::fs::write(&arguments.json, serde_json::to_string_pretty(&report)?)?;
    println!("The figures are also in {}.", arguments.json.display());
    Ok(report)
}

fn fill_and_run(
    arguments: &Arguments,
    workloads: &[Workload],
    shape: Shape,
    threads: usize,
) -> Result<Vec<(Contender, Outcome)>> {
    arguments.rounds(None).run(&format!("{shape}, {threads} thread(s)"), |turn| {
        Run::Fill(EngineRun {
            contender: turn.contender,
            shape,
            threads,
            operations: arguments.operations,
            workloads: workloads.to_vec(),
            seed: turn.seed,
            folder: turn.folder,
        })
    })
}

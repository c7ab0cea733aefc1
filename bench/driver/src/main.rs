//! Runs each workload against each contender, in turns, and reports the medians.

mod contender;
mod issuer;
mod load;
mod machine;
mod report;
mod results;
mod trial;
mod workload;

use std::{fs, num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::{
    contender::Contender, machine::Machine, results::Results, trial::Trial, workload::Workload,
};

/// Measures mcp-extend beside other MCP SDKs, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "bench/run")]
struct Args {
    /// Whom to measure, with commas between [default: all]
    #[arg(short, long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// What to run, with commas between [default: the first nine]
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Also run the workloads with ten times the payload or the callers
    #[arg(long)]
    growth: bool,
    /// How many turns each contender has at each workload
    #[arg(short, long, default_value = "5")]
    rounds: NonZeroUsize,
    /// How long a turn lasts
    #[arg(short, long, default_value = "0.4", value_parser = seconds)]
    seconds: Duration,
    /// How long each contender works before its first turn [default: what suits its runtime]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    warm_up: Option<Duration>,
    /// Let every process use every core
    #[arg(long)]
    unpinned: bool,
    /// Write a chart of CPU time to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "a turn must take some time");
    Ok(duration)
}

impl Args {
    fn contenders(&self) -> Vec<Contender> {
        let all = Contender::value_variants().iter().copied();
        all.filter(|one| self.contenders.is_empty() || self.contenders.contains(one)).collect()
    }

    fn workloads(&self) -> Vec<Workload> {
        let named = |one: Workload| match &self.workloads[..] {
            [] => Workload::MAIN.contains(&one),
            workloads => workloads.contains(&one),
        };
        let all = Workload::value_variants().iter().copied();
        all.filter(|&one| named(one) || self.growth && one.tenfold_of().is_some_and(named))
            .collect()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut machine = Machine::new()?;
    machine.build(&args.contenders())?;

    let mut results = Results::default();
    let (mixed, others): (Vec<_>, _) = args.workloads().into_iter().partition(|it| it.is_mixed());
    // A blocked thread can only be made up for by another, so these come before the pinning.
    for workload in mixed {
        race(workload, &args, &machine, &mut results).await;
    }
    if !args.unpinned {
        machine.pin()?;
    }
    for workload in others {
        race(workload, &args, &machine, &mut results).await;
    }

    let method = format!(
        "{}. Medians of {} interleaved rounds of {:?}.",
        machine.describe()?,
        args.rounds,
        args.seconds
    );
    print!("{}", report::markdown(&results, &method));
    if let Some(path) = &args.svg {
        fs::write(path, report::chart(&results))?;
    }
    ensure!(results.failures.is_empty(), "{} of the measurements failed", results.failures.len());
    Ok(())
}

/// Gives the contenders their turns at one workload. One that fails is out; the others go on.
async fn race(workload: Workload, args: &Args, machine: &Machine, results: &mut Results) {
    eprintln!("Running {workload}");
    // Calls of the mixed workload are paced, so a percentile of them takes longer to gather.
    let length = if workload.is_mixed() { 5 * args.seconds } else { args.seconds };
    let mut trials = Vec::new();
    for contender in args.contenders() {
        if !contender.runs(workload) {
            continue;
        }
        let warm_up = args.warm_up.unwrap_or(contender.warm_up(workload));
        match Trial::warm_up(contender, workload, machine, warm_up).await {
            Ok(trial) => trials.push((contender, trial, Ok(Vec::new()))),
            Err(error) => results.record(contender, workload, Err(error)),
        }
    }
    for _ in 0..args.rounds.get() {
        for (_, trial, outcome) in &mut trials {
            let Ok(samples) = outcome else { continue };
            match trial.round(length).await {
                Ok(sample) => samples.push(sample),
                Err(error) => {
                    trial.stop().await;
                    *outcome = Err(error);
                }
            }
        }
        // Nobody always follows the same contender, or always goes first.
        trials.reverse();
    }
    for (contender, mut trial, outcome) in trials {
        trial.stop().await;
        results.record(contender, workload, outcome);
    }
}

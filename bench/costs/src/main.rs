//! What each feature, extension and ready-made layer costs. See `bench/README.md`.

mod input;
mod measure;
mod rig;
mod subjects;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, builder::PossibleValuesParser};

use crate::{measure::Meter, subjects::SUBJECTS};

/// Prints Markdown tables of the CPU time that mcp-extend's features take.
#[derive(Parser)]
struct Options {
    /// What to measure. All, if none is named.
    #[arg(value_parser = PossibleValuesParser::new(SUBJECTS.iter().map(|(name, _)| name)))]
    subjects: Vec<String>,
    /// How many turns each case has.
    #[arg(short, long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long a turn lasts at least.
    #[arg(short, long, default_value_t = 30)]
    milliseconds: u64,
    /// What the inputs are drawn from. A new one for each run, if not given.
    #[arg(long)]
    seed: Option<u64>,
}

fn main() -> anyhow::Result<ExitCode> {
    let Options { subjects, rounds, milliseconds, seed } = Options::parse();
    let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
    let meter = Meter { rounds: rounds.into(), turn: Duration::from_millis(milliseconds) };
    println!("CPU time of client and server together; medians of {rounds} rounds; seed {seed}.");

    let mut status = ExitCode::SUCCESS;
    for (name, subject) in SUBJECTS {
        if subjects.is_empty() || subjects.iter().any(|chosen| chosen == name) {
            input::seed(seed);
            // A runtime for each, so that no background work is left to bill the next one.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            if let Err(error) = runtime.block_on(subject(meter)) {
                println!("\n**`{name}` failed:** {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

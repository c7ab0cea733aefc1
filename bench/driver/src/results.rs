//! The outcome of a run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bench_common::Sample;

use crate::{contender::Contender, workload::Workload};

/// All rounds of one contender at one workload.
pub struct Summary {
    /// The median of each figure, but for memory, which is the highest.
    pub median: Sample,
    /// CPU time a request in the cheapest and the dearest round.
    pub cpu_range: (f64, f64),
}

#[derive(Default)]
pub struct Results {
    pub summaries: BTreeMap<(Workload, Contender), Summary>,
    pub failures: BTreeMap<(Workload, Contender), anyhow::Error>,
}

impl Results {
    pub fn record(
        &mut self,
        contender: Contender,
        workload: Workload,
        rounds: Result<Vec<Sample>>,
    ) {
        match rounds {
            Ok(rounds) => drop(self.summaries.insert((workload, contender), summarize(&rounds))),
            Err(error) => drop(self.failures.insert((workload, contender), error)),
        }
    }

    pub fn get(&self, contender: Contender, workload: Workload) -> Option<Sample> {
        self.summaries.get(&(workload, contender)).map(|summary| summary.median)
    }

    /// The workloads that somebody completed.
    pub fn workloads(&self) -> BTreeSet<Workload> {
        self.summaries.keys().map(|&(workload, _)| workload).collect()
    }

    /// The contenders that completed something.
    pub fn contenders(&self) -> BTreeSet<Contender> {
        self.summaries.keys().map(|&(_, contender)| contender).collect()
    }
}

fn summarize(rounds: &[Sample]) -> Summary {
    let sorted = |figure: fn(&Sample) -> f64| {
        let mut values: Vec<_> = rounds.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let last = rounds.len() - 1;
    let median = |values: &[f64]| values[last / 2].midpoint(values[last.div_ceil(2)]);
    let cpu = sorted(|round| round.cpu_us);
    Summary {
        median: Sample {
            cpu_us: median(&cpu),
            per_second: median(&sorted(|round| round.per_second)),
            p50_us: median(&sorted(|round| round.p50_us)),
            p99_us: median(&sorted(|round| round.p99_us)),
            peak_mib: sorted(|round| round.peak_mib)[last],
        },
        cpu_range: (cpu[0], cpu[last]),
    }
}

//! The project's speed targets, and whether a run met them.

use bench_common::Sample;

use self::Goal::{Ahead, AtMost, TimesLess};
use super::{row, table};
use crate::{
    contender::Contender::{self, *},
    results::Results,
    workload::Workload,
};

/// Ten times the job may cost this many times as much.
const GROWTH_LIMIT: f64 = 12.0;

#[derive(Clone, Copy)]
enum Goal {
    TimesLess(f64),
    AtMost(f64),
    Ahead,
}

struct Target {
    ours: Contender,
    measure: Measure,
    /// The best of these in each workload is the one to beat.
    rivals: &'static [Contender],
    /// One for each of [`Workload::MAIN`].
    goals: [Option<Goal>; Workload::MAIN.len()],
}

type Measure = (&'static str, fn(Sample) -> f64);
const CPU: Measure = ("CPU", |sample| sample.cpu_us);
const P99: Measure = ("p99", |sample| sample.p99_us);

const fn x(times_less: f64) -> Option<Goal> {
    Some(TimesLess(times_less))
}

#[rustfmt::skip]
const TARGETS: &[Target] = &[
    Target { ours: Native, measure: CPU, rivals: &[Rmcp, RustMcpSdk, Typescript, Python, Go, Java],
        goals: [x(2.0), x(2.0), x(2.0), x(2.0), x(2.0), x(2.0), x(2.0), None, None] },
    Target { ours: Native, measure: CPU, rivals: &[Rmcp],
        goals: [x(2.7), x(12.0), x(4.0), None, x(7.0), x(3.0), x(2.0), None, None] },
    Target { ours: Mounted, measure: CPU, rivals: &[Rmcp],
        goals: [x(2.0), x(5.0), x(2.5), Some(Ahead), x(3.0), x(2.0), x(1.5), None, None] },
    Target { ours: Client, measure: CPU, rivals: &[RmcpClient],
        goals: [x(2.0), x(2.0), x(2.0), Some(Ahead), x(2.0), x(2.0), x(2.0), None, None] },
    Target { ours: Proxy, measure: CPU, rivals: &[TowerMcpProxy, FastmcpProxy, McpProxy, McpProxySession, Supergateway],
        goals: [x(2.0), x(2.0), x(2.0), x(2.0), x(2.0), x(2.0), x(2.0), None, None] },
    Target { ours: GuardedProxy, measure: CPU, rivals: &[Proxy],
        goals: [Some(AtMost(1.5)), Some(AtMost(2.0)), None, None, None, None, None, None, None] },
    Target { ours: GuardedProxy, measure: CPU, rivals: &[McpProxy, McpProxySession],
        goals: [x(10.0), x(8.0), None, None, None, None, None, None, None] },
    Target { ours: TokenProxy, measure: CPU, rivals: &[McpProxy, McpProxySession],
        goals: [x(10.0), x(8.0), None, None, None, None, None, None, None] },
    Target { ours: Native, measure: P99, rivals: &[Rmcp],
        goals: [None, None, None, None, None, None, None, x(1.0), x(1.0)] },
    Target { ours: Mounted, measure: P99, rivals: &[Rmcp],
        goals: [None, None, None, None, None, None, None, x(1.0), x(1.0)] },
];

/// A row for each target of which both sides were measured.
pub fn ratios(results: &Results) -> Option<String> {
    let rows = TARGETS.iter().flat_map(|target| {
        let goals = Workload::MAIN.into_iter().zip(target.goals);
        goals.filter_map(|(workload, goal)| target.judge(workload, goal?, results))
    });
    table(row("Ours", ["Workload", "Against", "Measured", "Target", "Verdict"]), rows)
}

impl Target {
    fn judge(&self, workload: Workload, goal: Goal, results: &Results) -> Option<Vec<String>> {
        let (unit, figure) = self.measure;
        let cost = |contender| results.get(contender, workload).map(figure);
        let ours = cost(self.ours)?;
        let rivals: Vec<_> =
            self.rivals.iter().filter_map(|&one| Some((one, cost(one)?))).collect();
        let &(rival, theirs) = rivals.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;

        // Every rounding goes against us.
        let ratio = theirs / ours;
        let times_less = format!("{:.2}× less", (ratio * 100.0).floor() / 100.0);
        let (measured, target, met) = match goal {
            TimesLess(least) => (times_less, format!("{least}×"), ratio >= least),
            AtMost(most) => {
                let times = ours / theirs;
                (rounded_up(times), format!("at most {most}×"), times <= most)
            }
            Ahead => (times_less, "ahead".into(), ratio > 1.0),
        };
        // A rival that was left out might have been the best.
        let entered = self.rivals.iter().filter(|one| one.runs(workload)).count();
        let verdict = match met && rivals.len() < entered {
            true => "open: not all peers ran",
            false => verdict(met),
        };
        let against = match self.rivals {
            [_] => rival.to_string(),
            _ => format!("best peer ({rival})"),
        };
        let cells = [workload.to_string(), against, measured, target, verdict.into()];
        Some(row(format!("{} {unit}", self.ours), cells))
    }
}

/// What ten times the payload, or a request from each of ten times the callers, costs in CPU.
pub fn growth(results: &Results) -> Option<String> {
    let rows = results.summaries.iter().filter_map(|(&(workload, contender), summary)| {
        let base = workload.tenfold_of()?;
        let requests = workload.in_flight() as f64 / base.in_flight() as f64;
        let growth = requests * summary.median.cpu_us / results.get(contender, base)?.cpu_us;
        let cells = [
            workload.to_string(),
            rounded_up(growth),
            format!("at most {GROWTH_LIMIT}×"),
            verdict(growth <= GROWTH_LIMIT).into(),
        ];
        Some(row(contender, cells))
    });
    table(row("Contender", ["Workload", "Measured", "Target", "Verdict"]), rows)
}

fn rounded_up(times: f64) -> String {
    format!("{:.2}×", (times * 100.0).ceil() / 100.0)
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

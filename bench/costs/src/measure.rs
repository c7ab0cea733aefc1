//! Times cases in turns, and prints their tables.

use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use mcp_extend::BoxError;
use rustix::time::{ClockId, clock_gettime};

pub type Outcome<T = ()> = Result<T, BoxError>;

/// Ten times the job may cost this many times as much.
const GROWTH_TARGET: f64 = 12.0;

/// Fails the case unless a reply is right.
pub fn check(is_right: bool, what: &str) -> Outcome {
    if is_right { Ok(()) } else { Err(format!("wrong {what}").into()) }
}

/// One thing to time. It checks its own replies.
pub struct Case {
    label: String,
    size: Option<usize>,
    units: u32,
    repeat: Box<dyn FnMut(u32) -> LocalBoxFuture<'static, Outcome>>,
}

impl Case {
    pub fn new(label: impl Into<String>, once: impl AsyncFnMut() -> Outcome + 'static) -> Self {
        let once = std::rc::Rc::new(tokio::sync::Mutex::new(once));
        let repeat = move |times| -> LocalBoxFuture<'static, Outcome> {
            let once = once.clone();
            Box::pin(async move {
                let mut once = once.lock().await;
                for _ in 0..times {
                    once().await?;
                }
                Ok(())
            })
        };
        Self { label: label.into(), size: None, units: 1, repeat: Box::new(repeat) }
    }

    /// Has its growth compared with the case before it, if that has the same label.
    pub fn size(self, size: usize) -> Self {
        Self { size: Some(size), ..self }
    }

    /// Says that one run does the job `units` times.
    pub fn per(self, units: u32) -> Self {
        Self { units, ..self }
    }

    /// Nanoseconds of CPU time, over all threads, for each unit.
    async fn time(&mut self, times: u32) -> Outcome<f64> {
        let now = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
        let start = now()?;
        (self.repeat)(times).await.map_err(|error| format!("{}: {error}", self.label))?;
        Ok((now()? - start).as_nanos() as f64 / f64::from(times) / f64::from(self.units))
    }
}

/// A case's time in each round, in nanoseconds.
pub struct Timing {
    pub label: String,
    size: Option<usize>,
    rounds: Vec<f64>,
}

impl Timing {
    pub fn median(&self) -> f64 {
        median(self.rounds.clone())
    }

    /// The median of the differences within each round, which drift affects least.
    pub fn over(&self, base: &Self) -> f64 {
        median(self.rounds.iter().zip(&base.rounds).map(|(own, base)| own - base).collect())
    }

    fn cells(&self) -> String {
        let [least, most] =
            [f64::min, f64::max].map(|pick| self.rounds.iter().copied().fold(self.median(), pick));
        format!("{} | {} to {}", show(self.median()), show(least), show(most))
    }

    /// The factor for ten times the size, if the cost is a power of the size.
    fn growth(&self, smaller: &Self) -> Option<f64> {
        let decades = (self.size? as f64 / smaller.size? as f64).log10();
        (self.label == smaller.label)
            .then(|| (self.median() / smaller.median()).powf(1.0 / decades))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

pub fn show(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        ..1e3 => format!("{nanoseconds:.0} ns"),
        ..1e6 => format!("{:.1} µs", nanoseconds / 1e3),
        _ => format!("{:.2} ms", nanoseconds / 1e6),
    }
}

pub fn verdict(figure: f64, target: f64) -> &'static str {
    if figure <= target { "met" } else { "**missed**" }
}

/// Prints a title and the head of its table.
pub fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

#[derive(Clone, Copy)]
pub struct Meter {
    pub rounds: usize,
    pub turn: Duration,
}

impl Meter {
    /// Warms each case up for a turn, which tells how many runs fit into one. Then they take turns.
    pub async fn time(self, mut cases: Vec<Case>) -> Outcome<Vec<Timing>> {
        let mut timings = Vec::new();
        for case in &mut cases {
            case.time(1).await?;
            let (start, mut times) = (Instant::now(), 0);
            while times == 0 || start.elapsed() < self.turn {
                case.time(1).await?;
                times += 1;
            }
            timings.push((
                times,
                Timing { label: case.label.clone(), size: case.size, rounds: Vec::new() },
            ));
        }
        for _ in 0..self.rounds {
            for (case, (times, timing)) in cases.iter_mut().zip(&mut timings) {
                timing.rounds.push(case.time(*times).await?);
            }
        }
        Ok(timings.into_iter().map(|(_, timing)| timing).collect())
    }

    /// Prints what each case costs more than the first.
    pub async fn compare(self, title: &str, cases: Vec<Case>) -> Outcome {
        let timings = self.time(cases).await?;
        heading(title, &["Case", "CPU time", "Range of rounds", "Over the first"]);
        for (index, timing) in timings.iter().enumerate() {
            let added = if index == 0 { String::new() } else { show(timing.over(&timings[0])) };
            println!("| {} | {} | {added} |", timing.label, timing.cells());
        }
        Ok(())
    }

    /// Prints each case, and how its cost grows with its size, which is counted in `unit`.
    pub async fn grow(self, title: &str, unit: &str, cases: Vec<Case>) -> Outcome {
        let timings = self.time(cases).await?;
        let growth = format!("For ten times the size (at most {GROWTH_TARGET})");
        heading(title, &["Case", unit, "CPU time", "Range of rounds", &growth]);
        for (index, timing) in timings.iter().enumerate() {
            let growth = timings[..index].last().and_then(|smaller| timing.growth(smaller));
            let growth = growth.map(|it| format!("{it:.1}, {}", verdict(it, GROWTH_TARGET)));
            let size = timing.size.map(|size| size.to_string()).unwrap_or_default();
            println!(
                "| {} | {size} | {} | {} |",
                timing.label,
                timing.cells(),
                growth.unwrap_or_default()
            );
        }
        Ok(())
    }
}

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{time::ClockId, unistd::Pid};
use serde::{Deserialize, Serialize};

/// The figures of one round.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Sample {
    /// User plus system time of the process under test, in µs a request.
    pub cpu_us: f64,
    /// Requests a second.
    pub per_second: f64,
    /// The median latency, in µs.
    pub p50_us: f64,
    /// The 99th percentile of latency, in µs.
    pub p99_us: f64,
    /// The most memory that the process has had resident since it started, in MiB.
    pub peak_mib: f64,
}

/// Times a round of one process: all its threads, and none of its children.
#[derive(Debug)]
pub struct Stopwatch {
    pid: u32,
    cpu_clock: ClockId,
    cpu_at_start: Duration,
    start: Instant,
}

impl Stopwatch {
    /// Starts to time the process `pid`.
    pub fn start(pid: u32) -> Result<Self> {
        // This clock counts nanoseconds, where /proc/PID/stat counts ticks of 10 ms.
        let cpu_clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid.try_into()?))?;
        Ok(Self { pid, cpu_clock, cpu_at_start: cpu_clock.now()?.into(), start: Instant::now() })
    }

    /// Ends the round, in which each checked request took one of `latencies`.
    pub fn stop(self, mut latencies: Vec<Duration>) -> Result<Sample> {
        let cpu = Duration::from(self.cpu_clock.now()?) - self.cpu_at_start;
        let elapsed = self.start.elapsed();
        ensure!(!latencies.is_empty(), "the round ended before its first request");

        latencies.sort_unstable();
        let requests = latencies.len();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let percentile = |rank: usize| micros(latencies[(requests * rank).div_ceil(100) - 1]);
        Ok(Sample {
            cpu_us: micros(cpu) / requests as f64,
            per_second: requests as f64 / elapsed.as_secs_f64(),
            p50_us: percentile(50),
            p99_us: percentile(99),
            peak_mib: peak_kib(self.pid)? / 1024.0,
        })
    }
}

fn peak_kib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))
        .context("the process has exited")?;
    Ok(peak.trim().parse()?)
}

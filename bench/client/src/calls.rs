//! The calls that every client makes, and the checks on their results.

use std::{
    num::NonZeroU64,
    process,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bench_common::{LARGE_BYTES, Records, Sample, Stopwatch, Text, call_text};
use tokio::task::JoinSet;

/// A connected client.
pub trait Caller: Send + Sync + 'static {
    /// Calls `tool` with the arguments `{"text": text}`.
    fn call(&self, tool: &'static str, text: String)
    -> impl Future<Output = Result<Answer>> + Send;
}

/// A successful tool result, decoded.
pub struct Answer {
    /// Its one text block.
    pub text: String,
    /// Its `structuredContent`.
    pub records: Option<Records>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Plan {
    /// How many calls to measure. A tenth as many go first, to warm up.
    #[arg(long, default_value = "10000")]
    calls: NonZeroU64,
    /// How many calls to keep in flight.
    #[arg(long, default_value = "1")]
    concurrency: NonZeroU64,
    /// Ask for 64 KiB of records in each result.
    #[arg(long)]
    large: bool,
    /// What to have echoed.
    #[arg(long, default_value = "short")]
    text: Text,
}

impl Plan {
    pub async fn measure(self, client: impl Caller) -> Result<Sample> {
        let records = self.large.then(|| Records::filling(LARGE_BYTES));
        let check = Arc::new(Check { client, records, text: self.text.body() });
        let (calls, concurrency) = (self.calls.get(), self.concurrency.get());

        check.run(concurrency.max(calls / 10), concurrency).await?;
        let stopwatch = Stopwatch::start(process::id())?;
        stopwatch.stop(check.run(calls, concurrency).await?)
    }
}

/// A client, and the records that each of its results must hold.
struct Check<C> {
    client: C,
    records: Option<Records>,
    text: String,
}

impl<C: Caller> Check<C> {
    async fn run(self: &Arc<Self>, calls: u64, concurrency: u64) -> Result<Vec<Duration>> {
        let mut tasks = JoinSet::new();
        for first in 0..concurrency {
            let check = self.clone();
            tasks.spawn(async move {
                let mut latencies = Vec::new();
                for call in (first..calls).step_by(concurrency.try_into()?) {
                    latencies.push(check.call(call).await?);
                }
                anyhow::Ok(latencies)
            });
        }
        let mut latencies = Vec::new();
        while let Some(task) = tasks.join_next().await {
            latencies.extend(task??);
        }
        Ok(latencies)
    }

    async fn call(&self, call: u64) -> Result<Duration> {
        let tool = if self.records.is_some() { "records" } else { "echo" };
        let text = call_text(call) + &self.text;
        let start = Instant::now();
        let answer = self.client.call(tool, text.clone()).await?;
        let latency = start.elapsed();

        ensure!(answer.text == text, "sent {text:.40} and got {:.40}", answer.text);
        // Comparing every record would be charged to the client.
        let [got, expected] = [&answer.records, &self.records]
            .map(|records| records.as_ref().map(|Records { data }| (data.len(), data.last())));
        ensure!(got == expected, "the records end with {got:?}, not {expected:?}");
        Ok(latency)
    }
}

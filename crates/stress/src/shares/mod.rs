//! A well-behaved caller beside each kind of greedy one, against the library or the proxy.

mod greed;
mod target;

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use mcp_extend::{Cancellation, Reason};
use tokio::time::{Instant, sleep};

pub(crate) use self::greed::Greed;
use self::target::Target;
use crate::{
    due,
    gauges::Size,
    subject::{Act, ERAS, Job},
    wire::{self, Endpoint, Message},
};

/// Between two calls of the good caller.
const PAUSE: Duration = Duration::from_millis(5);

/// `size` is how many descriptors the server has. All that the greedy caller does grows with it.
pub(crate) async fn run(size: usize, proxy: Option<&Path>, kinds: &[Greed]) -> Result<()> {
    let name = if proxy.is_some() { "proxy" } else { "library" };
    for &greed in kinds {
        let target = Target::start(size, proxy).await?;
        let mut waits =
            beside(greed, size, &target).await.with_context(|| format!("{name}, {greed:?}"))?;
        waits.sort_unstable();
        let [p50, p99] = [50, 99].map(|percent| waits[(waits.len() - 1) * percent / 100]);
        println!(
            "{name}, {greed:?}: all {} calls answered, p50 {p50:.1?}, p99 {p99:.1?}; {} resident at most",
            waits.len(),
            Size(target.peak_memory()?)
        );
    }
    Ok(())
}

/// How long each of the good caller's calls took.
async fn beside(greed: Greed, size: usize, target: &Target) -> Result<Vec<Duration>> {
    let mut good = GoodCaller::connect(target).await?;
    let has_all_it_can_get = Cancellation::new();
    let grab = async {
        let held = greed.grab(target, size).await;
        has_all_it_can_get.cancel(Reason::Cancelled);
        held.context("the greedy caller")
    };
    let work = async {
        while has_all_it_can_get.reason().is_none() {
            good.call().await?;
        }
        Ok(())
    };
    let (_held, ()) = tokio::try_join!(grab, work)?;

    // One who comes only now gets connections and a session too.
    let mut late = GoodCaller::connect(target).await?;
    for _ in 0..size / 8 {
        good.call().await?;
        late.call().await?;
    }
    Ok([good.waits, late.waits].concat())
}

/// Calls in both eras by turns, and never tries again.
struct GoodCaller {
    endpoints: [Endpoint; 2],
    waits: Vec<Duration>,
}

impl GoodCaller {
    async fn connect(target: &Target) -> Result<Self> {
        let open = |era| due("the good caller's session", target.open("good", era));
        Ok(Self { endpoints: [open(ERAS[0]).await?, open(ERAS[1]).await?], waits: Vec::new() })
    }

    async fn call(&mut self) -> Result<()> {
        let (turn, job, start) = (self.waits.len() % 2, Job::untracked(Act::Echo), Instant::now());
        let message = Message::call(ERAS[turn], "native", job);
        let call = async { Ok(self.endpoints[turn].post(&message).await?.text().await?) };
        let body = due("the good caller's answer", call).await?;
        self.waits.push(start.elapsed());
        let reply = body.lines().rev().find_map(|line| wire::message_on(line).transpose());
        let reply = reply.with_context(|| format!("the good caller got {body:?}"))??;
        ensure!(reply.get("error").is_none(), "the good caller got {reply}");
        job.check_result(&reply["result"])?;
        sleep(PAUSE).await;
        Ok(())
    }
}

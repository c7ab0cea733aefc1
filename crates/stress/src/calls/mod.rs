//! Mixed calls, in rounds. A round is one connection, with calls side by side, and how it ends.

mod by_client;
mod by_hand;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_extend::{Payload, Revision, code};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use tokio::time::Instant;

use crate::{
    PATIENCE, due,
    gauges::{Gauges, Size},
    subject::{self, Act, Audit, Carrier, FAILED, Job, OVERRAN, Order, Ports, Settings, Subject},
};

const ROUNDS_AT_ONCE: usize = 8;
const CALLS_AT_ONCE: usize = 16;

/// What the client does once it has sent a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Manner {
    Wait,
    /// Cancels after letting other tasks run this often, so that the reply may or may not be first.
    Race(u8),
    /// Cancels once the call has reported progress.
    Cancel,
    TimeOut,
}

/// With the share of each in a hundred calls.
const MIX: [(Act, Manner, u32); 11] = [
    (Act::Echo, Manner::Wait, 50),
    (Act::Yield, Manner::Wait, 20),
    (Act::Report, Manner::Wait, 10),
    (Act::Fail, Manner::Wait, 4),
    (Act::Panic, Manner::Wait, 2),
    (Act::PanicInLayer, Manner::Wait, 2),
    (Act::Overrun, Manner::Wait, 2),
    (Act::Yield, Manner::Race(0), 4),
    (Act::Report, Manner::Race(0), 2),
    (Act::AwaitCancel, Manner::Cancel, 2),
    (Act::Stay, Manner::TimeOut, 2),
];

#[derive(Debug, Clone, Copy)]
struct Plan {
    job: Job,
    tool: &'static str,
    manner: Manner,
}

impl Plan {
    /// Checks that `answer`, a result or an error object, is this call's.
    fn check(self, answer: Result<&Payload, &Payload>) -> Result<()> {
        let (code, is_signed) = match self.job.act {
            Act::Fail => (FAILED, true),
            Act::Overrun => (OVERRAN, true),
            Act::Panic | Act::PanicInLayer => (code::INTERNAL_ERROR, false),
            _ => match answer {
                Ok(result) => return self.job.check_result(result),
                Err(error) => bail!("{self:?} got {error}"),
            },
        };
        let fits = |error: &Payload| {
            error["code"].as_i64() == Some(code.into())
                && (!is_signed || error["message"] == *self.job.token.to_string())
        };
        ensure!(answer.is_err_and(fits), "{self:?} got {answer:?}");
        Ok(())
    }
}

struct Round {
    carrier: Carrier,
    revision: Revision,
    is_by_hand: bool,
    calls: Vec<Plan>,
    /// Calls that are running when the client disconnects. With none, it leaves in good order.
    abandoned: Vec<Plan>,
}

impl Round {
    fn draw(
        tokens: &mut impl Iterator<Item = usize>,
        index: usize,
        rng: &mut StdRng,
    ) -> Option<Self> {
        let (length, abandons) =
            (rng.random_range(1..=400), rng.random_range(0..8_usize).saturating_sub(3));
        let mut plan = |token, fixed: Option<Act>| {
            let &(act, manner, _) =
                MIX.choose_weighted(rng, |entry| entry.2).expect("it has weights");
            Plan {
                job: Job { token, act: fixed.unwrap_or(act) },
                tool: if rng.random() { "native" } else { "mounted" },
                manner: if manner == Manner::Race(0) {
                    Manner::Race(rng.random_range(0..8))
                } else {
                    manner
                },
            }
        };
        let calls: Vec<_> = tokens.by_ref().take(length).map(|token| plan(token, None)).collect();
        let abandoned = tokens.take(abandons).map(|token| plan(token, Some(Act::Stay))).collect();
        let (carrier, revision) = subject::ways().nth(index % 4)?;
        (!calls.is_empty()).then_some(Self {
            carrier,
            revision,
            is_by_hand: index % 8 < 4,
            calls,
            abandoned,
        })
    }

    fn name(&self) -> String {
        let driver = if self.is_by_hand { "on the wire" } else { "by our client" };
        format!("{:?}, {}, {driver}", self.carrier, self.revision)
    }

    async fn play(self, ports: Ports, http: reqwest::Client) -> Result<(String, usize)> {
        let played = async {
            match (self.is_by_hand, self.carrier) {
                (true, Carrier::ByteStream) => by_hand::on_lines(&self, ports).await,
                (true, Carrier::Http) => by_hand::on_http(&self, ports, &http).await,
                (false, _) => by_client::play(&self, ports, &http).await,
            }
        };
        due("the replies of a round", played).await.with_context(|| self.name())?;
        Ok((self.name(), self.calls.len() + self.abandoned.len()))
    }
}

pub(crate) async fn run(size: usize, mut rng: StdRng) -> Result<()> {
    // A call whose byte stream has ended gets the grace, and thousands of them would meet `calls`.
    let grace = Some(Duration::from_secs(1));
    let mut subject =
        Subject::start(Settings { tokens: size + 1, grace, ..Settings::default() }).await?;
    let (ports, ours, start) = (subject.ports, Gauges::read()?, Instant::now());

    // `initialize` has the id 0.
    let (http, mut tokens, mut counts) = (subject::http_client()?, 1..=size, BTreeMap::new());
    let rounds = (0..).map_while(|index| Round::draw(&mut tokens, index, &mut rng));
    let mut played = stream::iter(rounds)
        .map(move |round| tokio::spawn(round.play(ports, http.clone())))
        .buffer_unordered(ROUNDS_AT_ONCE);
    while let Some(outcome) = played.try_next().await? {
        let (name, calls) = outcome?;
        *counts.entry(name).or_insert(0) += calls;
    }
    drop(played);
    println!("{} calls in {:.0?}", counts.values().sum::<usize>(), start.elapsed());
    counts.iter().for_each(|(name, calls)| println!("  {name}: {calls}"));

    let theirs = subject.restored().await?;
    let audit: Audit = subject.order(Order::Audit).await?;
    audit.first_fault.map_or(Ok(()), |fault| Err(anyhow::anyhow!(fault)))?;
    println!("ended early on the server: {:?}", audit.ended_early);
    for reason in ["Cancelled", "Disconnected", "TimedOut"] {
        ensure!(audit.ended_early.contains_key(reason), "no call ended as {reason}");
    }
    println!("server: from {}, to {theirs}; at most {}", subject.idle, Size(theirs.peak_heap));
    let now = ours.restored(PATIENCE, async || Gauges::read()).await.context("the client leaks")?;
    println!("client: from {ours}, to {now}");
    Ok(())
}

async fn yield_times(times: u8) {
    for _ in 0..times {
        tokio::task::yield_now().await;
    }
}

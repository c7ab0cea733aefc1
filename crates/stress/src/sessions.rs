//! A client that opens handshake sessions without end.

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_extend::Revision;
use reqwest::StatusCode;
use tokio::time::Instant;

use crate::{
    due,
    gauges::Size,
    subject::{self, Act, Job, Settings, Subject},
    wire::{Endpoint, Message},
};

const REVISION: Revision = Revision::V2025_11_25;

pub(crate) async fn run(size: usize) -> Result<()> {
    let limit = size / 5;
    let mut subject =
        Subject::start(Settings { max_sessions: Some(limit), ..Settings::default() }).await?;
    let (http, ports) = (subject::http_client()?, subject.ports);
    let open = || due("a session", Endpoint::open(&http, ports.url(), REVISION));
    let open_many = async |count: usize| {
        let start = Instant::now();
        stream::iter(0..count)
            .map(Ok)
            .try_for_each_concurrent(8, async |_| open().await.map(drop))
            .await?;
        anyhow::Ok(start.elapsed() / u32::try_from(count)?)
    };
    let call = Message::call(REVISION, "mounted", Job::untracked(Act::Echo));
    let status = async |session: &Endpoint| anyhow::Ok(session.post(&call).await?.status());

    let (used, unused) = (open().await?, open().await?);
    ensure!(status(&used).await? == StatusCode::OK, "a new session does not work");
    let below = open_many(limit).await?;
    // A table that entries keep leaving and entering grows once more.
    open_many(limit).await?;
    let full = subject.gauges().await?;
    let past = open_many(size - 2 * limit).await?;
    let after = subject.gauges().await?;

    println!("{limit} sessions: {full}; after {size}: {after}");
    println!(
        "one takes {}, and {below:.0?} to open below the limit, {past:.0?} past it",
        Size(full.heap / limit)
    );
    ensure!(after.heap <= full.heap + full.heap / 4, "memory grows past the limit on sessions");
    ensure!(after.tasks <= full.tasks + full.tasks / 4, "tasks grow past the limit on sessions");
    ensure!(status(&unused).await? == StatusCode::NOT_FOUND, "the oldest unused session was kept");
    ensure!(status(&used).await? == StatusCode::OK, "unused sessions pushed out one that was used");
    ports.serve_a_bystander().await
}

//! Shutdown, with calls arriving, calls and streams in flight, and peers that read nothing.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_extend::{Client, ErrorKind, Payload};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    due,
    gauges::Gauges,
    subject::{self, Act, Carrier, Job, Order, Settings, Stopped, Subject},
    wire::{Message, Socket},
};

const GRACE: Duration = Duration::from_secs(3);
/// For the work of ending thousands of calls, on a busy machine.
const SLACK: Duration = Duration::from_secs(2);

const BULK: &str = "stress:bulk";

type Checks = JoinSet<Result<()>>;

pub(crate) async fn run(size: usize) -> Result<()> {
    let settings =
        Settings { grace: Some(GRACE), send_buffer: Some(16 << 10), ..Settings::default() };
    let (mut subject, http) = (Subject::start(settings).await?, subject::http_client()?);
    let (mut checks, mut clients, mut deaf) = (Checks::new(), Vec::new(), Vec::new());

    for carrier in Carrier::ALL {
        let mut socket = Socket::connect(subject.ports.of(carrier)).await?;
        socket.send(&Message::listen(1, &[BULK]).framed(carrier)).await?;
        socket.reader.expect().await?;
        deaf.push(socket);
    }
    subject.order::<()>(Order::Publish { uri: BULK.into(), times: 500, padding: 4000 }).await?;
    for way in subject::ways() {
        let client = subject.ports.connect(subject::client(), way, &http).await?;
        for tool in ["native", "mounted"].into_iter().cycle().take(size / 12) {
            due("a call to start", start(&client, tool, Act::Outlast, &mut checks)).await?;
            due("a call to start", start(&client, tool, Act::Stay, &mut checks)).await?;
            due("a stream to open", listen(&client, &mut checks)).await?;
        }
        clients.push(client);
    }
    for client in &clients {
        checks.spawn(call_until_refused(client.clone()));
    }

    let stopped: Stopped = due("the shutdown", subject.order(Order::Shutdown)).await?;
    println!(
        "with a grace of {GRACE:?}, shutdown took {:.2?}, and serving ended after {:.2?}",
        stopped.shutdown, stopped.serving
    );
    ensure!(stopped.shutdown <= 2 * GRACE + SLACK, "the shutdown outlasted its two stages");
    ensure!(stopped.serving <= 2 * GRACE + SLACK, "a connection outlasted the shutdown");
    while let Some(checked) =
        due("a client to learn of it", async { Ok(checks.join_next().await) }).await?
    {
        checked??;
    }
    // The runtime drops an aborted task a moment after `serve` has returned.
    let at_rest = Gauges { tasks: 0, guards: 0, ..subject.idle };
    let rested = at_rest.restored(SLACK, async || subject.gauges().await).await;
    rested.context("work goes on after the shutdown")?;
    println!(
        "{0} calls finished, {0} were cancelled, and {1} streams ended",
        size / 12 * 4,
        size / 12 * 2
    );
    Ok(())
}

async fn start(client: &Client, tool: &'static str, act: Act, checks: &mut Checks) -> Result<()> {
    let (job, revision) = (Job::untracked(act), client.revision());
    let mut call = client.call_tool(tool, job).result_as::<Payload>().no_timeout().stream();
    call.message().await.context("it ended at once")?;
    checks.spawn(async move {
        let outcome = call.finish().await;
        if act == Act::Outlast {
            let lost = || format!("a {tool} call in flight on {revision} was lost");
            return job.check_result(&*outcome.with_context(lost)?);
        }
        let is_told = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Peer);
        ensure!(
            is_told,
            "an overdue {tool} call on {revision} got no error from the server: {outcome:?}"
        );
        Ok(())
    });
    Ok(())
}

async fn listen(client: &Client, checks: &mut Checks) -> Result<()> {
    let subscription = client.listen(json!({"toolsListChanged": true})).await?;
    // In a handshake session a subscription is no request, so the server has no answer for it.
    if !client.revision().has_handshake() {
        checks.spawn(async {
            subscription.finish().await.context("a stream ended without its result")
        });
    }
    Ok(())
}

async fn call_until_refused(client: Client) -> Result<()> {
    let job = Job::untracked(Act::Yield);
    while let Ok(result) = client.call_tool("native", job).await {
        job.check_result(result.payload())?;
    }
    Ok(())
}

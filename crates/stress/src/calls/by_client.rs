//! A round through our own client, behind a layer of its own.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_extend::{Call, Client, Error, ErrorKind, Next, Payload, Reason, Response, Streaming};

use super::{CALLS_AT_ONCE, Manner, Plan, Round, yield_times};
use crate::{
    gauges::Guard,
    subject::{self, Ports},
};

pub(super) async fn play(round: &Round, ports: Ports, http: &reqwest::Client) -> Result<()> {
    let guarded = subject::client().sending("guard", |call: Call, next: Next| async move {
        let _guard = Guard::new();
        next.run(call).await
    });
    let client = ports.connect(guarded, (round.carrier, round.revision), http).await?;
    let calls = stream::iter(round.calls.iter().copied()).map(Ok);
    calls.try_for_each_concurrent(CALLS_AT_ONCE, |plan| call(&client, plan)).await?;

    let mut abandoned = Vec::new();
    for plan in &round.abandoned {
        abandoned.push(started(&client, *plan).await?);
    }
    client.close().await;
    for call in abandoned {
        ended_by(Reason::Disconnected, call.finish().await)?;
    }
    Ok(())
}

async fn call(client: &Client, plan: Plan) -> Result<()> {
    let request = client.call_tool(plan.tool, plan.job).result_as::<Payload>().progress(true);
    let outcome = match plan.manner {
        Manner::Wait => request.await,
        Manner::Race(yields) => tokio::select! {
            biased;
            outcome = request => outcome,
            () = yield_times(yields) => return Ok(()),
        },
        Manner::Cancel => return started(client, plan).await.map(drop),
        Manner::TimeOut => {
            return ended_by(Reason::TimedOut, request.timeout(Duration::from_millis(1)).await);
        }
    };
    plan.check(outcome.map(Response::into_inner).map_err(Error::into_wire).as_ref())
}

/// A call whose handler is running.
async fn started(client: &Client, plan: Plan) -> Result<Streaming<Payload>> {
    let mut call = client.call_tool(plan.tool, plan.job).result_as().stream();
    if call.message().await.is_none() {
        anyhow::bail!("{plan:?} ended with {:?}", call.finish().await);
    }
    Ok(call)
}

fn ended_by(reason: Reason, outcome: Result<Response<Payload>, Error>) -> Result<()> {
    let fits = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled(reason));
    ensure!(fits, "a call that should end as {reason:?} gave {outcome:?}");
    Ok(())
}

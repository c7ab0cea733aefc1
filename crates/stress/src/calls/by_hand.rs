//! A round on the bare wire, where every reply is seen.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_extend::{Payload, Revision};
use tokio::io::AsyncWriteExt;

use super::{CALLS_AT_ONCE, Manner, Plan, Round, yield_times};
use crate::{
    subject::{Carrier, Ports},
    wire::{Endpoint, Message, Socket, message_on},
};

/// The calls that may still get a reply.
#[derive(Default)]
struct Open(HashMap<usize, Plan>);

enum Seen {
    Progress(Plan),
    Reply(Plan),
}

impl Open {
    fn add(&mut self, plan: Plan) {
        self.0.insert(plan.job.token, plan);
    }

    fn see(&mut self, message: &Payload) -> Result<Seen> {
        let Some(id) = message.get("id") else {
            let plan = self.0.get(&message["params"]["progressToken"].decode()?);
            return Ok(Seen::Progress(
                *plan.with_context(|| format!("{message} is of no open call"))?,
            ));
        };
        let plan = self.0.remove(&id.decode()?);
        let plan =
            plan.with_context(|| format!("{message} is a second reply, or another client's"))?;
        plan.check(message.get("result").ok_or(&message["error"]))?;
        Ok(Seen::Reply(plan))
    }
}

pub(super) async fn on_lines(round: &Round, ports: Ports) -> Result<()> {
    let (revision, mut open) = (round.revision, Open::default());
    let line = |message: Message| message.framed(Carrier::ByteStream);
    let mut socket = Socket::connect(ports.lines).await?;
    if revision.has_handshake() {
        socket.send(&line(Message::initialize(revision))).await?;
        socket.reader.expect().await?;
    }

    let (mut unsent, mut awaited) = (round.calls.iter(), 0);
    loop {
        while awaited < CALLS_AT_ONCE
            && let Some(plan) = unsent.next()
        {
            open.add(*plan);
            socket.send(&line(Message::call(revision, plan.tool, plan.job))).await?;
            if let Manner::Race(yields) = plan.manner {
                yield_times(yields).await;
                socket.send(&line(Message::cancel(revision, plan.job))).await?;
            } else {
                awaited += 1;
            }
        }
        if awaited == 0 {
            break;
        }
        match open.see(&socket.reader.expect().await?)? {
            Seen::Reply(Plan { manner: Manner::Wait, .. }) => awaited -= 1,
            Seen::Progress(Plan { manner: Manner::Cancel | Manner::TimeOut, job, .. }) => {
                socket.send(&line(Message::cancel(revision, job))).await?;
                awaited -= 1;
            }
            _ => {}
        }
    }

    for plan in &round.abandoned {
        open.add(*plan);
        socket.send(&line(Message::call(revision, plan.tool, plan.job))).await?;
        let is_started =
            |seen| matches!(seen, Seen::Progress(of) if of.job.token == plan.job.token);
        while !is_started(open.see(&socket.reader.expect().await?)?) {}
    }
    if round.abandoned.is_empty() {
        socket.writer.shutdown().await?;
        while let Some(message) = socket.reader.next().await? {
            open.see(&message)?;
        }
    }
    Ok(())
}

pub(super) async fn on_http(round: &Round, ports: Ports, http: &reqwest::Client) -> Result<()> {
    let (endpoint, revision) =
        (Endpoint::open(http, ports.url(), round.revision).await?, round.revision);
    let calls = stream::iter(round.calls.iter().copied()).map(Ok);
    calls.try_for_each_concurrent(CALLS_AT_ONCE, |plan| post(&endpoint, revision, plan)).await?;
    let mut abandoned = Vec::new();
    for plan in &round.abandoned {
        abandoned.push(endpoint.post(&Message::call(revision, plan.tool, plan.job)).await?);
    }
    endpoint.close().await
}

async fn post(endpoint: &Endpoint, revision: Revision, plan: Plan) -> Result<()> {
    let (call, cancel) =
        (Message::call(revision, plan.tool, plan.job), Message::cancel(revision, plan.job));
    // Without a session, closing the response is what cancels. The head comes with the first message.
    let response = match (plan.manner, revision.has_handshake()) {
        (Manner::Wait, _) => endpoint.post(&call).await?,
        (Manner::Race(yields), false) => tokio::select! {
            biased;
            response = endpoint.post(&call) => response?,
            () = yield_times(yields) => return Ok(()),
        },
        (Manner::Race(yields), true) => {
            let cancelled = async {
                yield_times(yields).await;
                endpoint.post(&cancel).await
            };
            tokio::try_join!(endpoint.post(&call), cancelled)?.0
        }
        (_, false) => return Ok(endpoint.post(&call).await?.error_for_status().map(drop)?),
        (_, true) => {
            let response = endpoint.post(&call).await?;
            endpoint.post(&cancel).await?.error_for_status()?;
            response
        }
    };
    let mut open = Open::default();
    open.add(plan);
    for line in response.error_for_status()?.text().await?.lines() {
        message_on(line)?.map(|message| open.see(&message)).transpose()?;
    }
    ensure!(open.0.is_empty() || plan.manner != Manner::Wait, "{plan:?} got no reply");
    Ok(())
}

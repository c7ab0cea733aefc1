//! `events/list`, `events/poll` and `events/stream`.

use std::{ops::Bound, pin::pin, sync::Arc, time::Duration};

use mcp_extend::{Context, Error, model::PaginatedRequestParams};
use tokio::time::{Instant, sleep};

use super::{
    Core,
    access::{Access, Fault, Interest},
    log::PAGE,
    reader::{Reader, Step},
};
use crate::{Mode, Occurrence, millis, wire};

/// What comes before a name in the list's cursors.
const AFTER: &str = "after:";

pub(super) async fn list(
    core: Arc<Core>,
    params: PaginatedRequestParams,
    _: Context,
) -> Result<wire::ListResult, Error> {
    let start = match params.cursor.as_deref().map(|cursor| cursor.strip_prefix(AFTER)) {
        None => Bound::Unbounded,
        Some(Some(name)) => Bound::Excluded(name),
        Some(None) => return Err(Error::invalid_params("Invalid cursor")),
    };
    let catalog = core.catalog.borrow();
    let mut rest = catalog.range::<str, _>((start, Bound::Unbounded));
    let page = rest.by_ref().take(core.settings.page_size);
    let events: Vec<_> = page.map(|(_, defined)| (*defined.descriptor).clone()).collect();
    let next_cursor = rest.next().and(events.last()).map(|last| format!("{AFTER}{}", last.name));
    Ok(wire::ListResult { events, next_cursor })
}

pub(super) async fn poll(
    core: Arc<Core>,
    params: wire::PollParams,
    cx: Context,
) -> Result<wire::PollResult, Error> {
    let wire::PollParams { name, arguments, cursor, max_age_ms, max_events } = params;
    let interest = Interest { caller: cx.caller().cloned(), name, arguments, mode: Mode::Poll };
    let access = Access::grant(&core, interest).await?;
    let next_poll_ms = millis(core.settings.poll_interval);
    let (mut reader, mut truncated) =
        Reader::open(core, access, cursor.as_deref(), max_age_ms).await?;

    let limit = if cursor.is_some() { max_events.map_or(PAGE, usize::from) } else { 0 };
    let mut events = Vec::new();
    for step in reader.read(limit).await? {
        match step {
            Step::Event(_, event) => events.push(Occurrence { cursor: None, ..event }),
            Step::Gap(_) => truncated = true,
        }
    }
    let (cursor, has_more) = (reader.cursor(), reader.has_more());
    Ok(wire::PollResult { events, cursor, truncated, has_more, next_poll_ms })
}

pub(super) async fn stream(
    core: Arc<Core>,
    params: wire::StreamParams,
    cx: Context,
) -> Result<(), Error> {
    let wire::StreamParams { name, arguments, cursor, max_age_ms, heartbeat_ms } = params;
    let interest = Interest { caller: cx.caller().cloned(), name, arguments, mode: Mode::Push };
    let access = Access::grant(&core, interest).await?;
    let suggested = heartbeat_ms.map_or(Duration::MAX, Duration::from_millis);
    let heartbeat = suggested.max(core.settings.min_heartbeat).min(core.settings.heartbeat);
    let (mut reader, truncated) = Reader::open(core, access, cursor.as_deref(), max_age_ms).await?;

    let heartbeat_ms = Some(millis(heartbeat));
    let activate = |cursor, truncated| {
        cx.notify::<wire::Active>(wire::ActiveParams { cursor, truncated, heartbeat_ms })
    };
    let report = |error: Error| wire::ErrorParams { error: error.into_wire() };
    activate(reader.cursor(), truncated).await?;

    let (mut closing, mut silence) = (pin!(cx.closing()), pin!(sleep(heartbeat)));
    let mut is_failing = false;
    loop {
        tokio::select! {
            biased;
            () = &mut closing => return Ok(()),
            () = &mut silence => {
                cx.notify::<wire::Heartbeat>(wire::HeartbeatParams { cursor: reader.cursor() }).await?;
                silence.as_mut().reset(Instant::now() + heartbeat);
                continue;
            }
            () = reader.ready(true) => {}
        }
        let outcome = reader.read(PAGE).await;
        let was_failing = std::mem::replace(&mut is_failing, outcome.is_err());
        match outcome {
            Ok(steps) if steps.is_empty() => continue,
            Ok(steps) => {
                for step in steps {
                    match step {
                        Step::Event(_, event) => cx.notify::<wire::Event>(event).await?,
                        Step::Gap(end) => activate(Some(reader.topic.cursor(end)), true).await?,
                    }
                }
            }
            Err(Fault::Transient(_)) if was_failing => continue,
            Err(Fault::Transient(error)) => cx.notify::<wire::Trouble>(report(error)).await?,
            Err(Fault::Final(error)) => return cx.notify::<wire::Terminated>(report(error)).await,
        }
        silence.as_mut().reset(Instant::now() + heartbeat);
    }
}

//! Runs a request, and makes its response.

use std::{pin::pin, sync::Arc, time::SystemTime};

use futures_util::FutureExt;
use http::StatusCode;
use tracing::Instrument;

use super::{
    ResponseBody, Shared, auth,
    body::{self, Events},
    handle::apply_status,
    session::Session,
};
use crate::{
    base::{Caller, Error, Reason, code, task},
    call::Outbox,
    engine::{Admitted, Answered},
    protocol::frame::Answer,
};

/// Answers with one JSON object, unless the request sends something first or takes its time.
pub(super) async fn respond(
    shared: &Shared,
    request: Admitted,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
) -> http::Response<ResponseBody> {
    let (exchange, is_stateless) = (request.call.exchange().clone(), session.is_none());
    let attendance = session.as_ref().map(|session| session.attend());
    task::hand_off().await;
    let mut answering = Box::pin(answer(request, outbox.clone(), session));
    let whole = |answered: Answered| {
        let status = if is_stateless { status(&answered.answer) } else { StatusCode::OK };
        whole(shared, status, &answered)
    };
    let answering = match answering.as_mut().now_or_never() {
        Some(Some(answer)) => return whole(answer),
        Some(None) => None,
        None => Some(tokio::spawn(answering.in_current_span())),
    };
    // In a session that is kept, a dropped stream cancels nothing.
    let hang_up = (is_stateless || !shared.keeps_sessions)
        .then(|| exchange.cancellation.on_drop(Reason::Disconnected));
    let mut events = Events::new(shared, outbox, hang_up, exchange.clone(), attendance);
    if !events.start().await
        && let Some(answering) = answering
        && let Ok(Some(answer)) = answering.await
    {
        return whole(answer);
    }
    events.into_response()
}

pub(super) fn whole(
    shared: &Shared,
    status: StatusCode,
    answered: &Answered,
) -> http::Response<ResponseBody> {
    let mut response = body::message(status, answered.response());
    if let Some(error) = &answered.http_error {
        apply_status(shared, error, answered.exchange.origin.caller.as_ref(), &mut response);
    }
    response
}

/// Runs a long-lived request, and ends it when its caller's rights do.
async fn run_until(expiry: SystemTime, request: Admitted) -> Answered {
    let cancellation = request.call.cancellation().clone();
    let mut running = pin!(request.run());
    tokio::select! {
        answered = &mut running => return answered,
        () = auth::sleep_until(expiry) => cancellation.cancel(Reason::Expired),
    }
    running.await
}

/// Runs the request. Its answer ends its stream if that has begun, and is given back if not.
async fn answer(
    request: Admitted,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
) -> Option<Answered> {
    let mut answered = match request.call.caller().and_then(Caller::expiry) {
        Some(expiry) if request.call.is_long_lived() => Box::pin(run_until(expiry, request)).await,
        _ => request.run().await,
    };
    if let Some(session) = &session {
        session.touch();
    }
    if let [_, Some(_answer)] = &answered.memory {
        Box::pin(wait_for_reader(&mut answered, &outbox)).await;
    }
    let is_whole = answered.finish(|answered| {
        let is_whole = outbox.close_if_unused();
        if !is_whole {
            let _ = outbox.push(answered.response());
        }
        is_whole
    });
    outbox.close();
    (is_whole == Some(true)).then_some(answered)
}

/// A large answer stays where it is counted, and can give way, until its reader is ready for it.
/// From then on the response counts it.
async fn wait_for_reader(answered: &mut Answered, outbox: &Outbox) {
    let caught_up = outbox.caught_up();
    if let Err(reason @ Reason::Displaced) = answered.exchange.cancellation.run(caught_up).await {
        answered.answer = Err(Error::from(reason).into_wire());
    }
    answered.memory = [None, None];
}

fn status(answer: &Answer) -> StatusCode {
    match answer.as_ref().err().and_then(|error| error["code"].as_i64()?.try_into().ok()) {
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}

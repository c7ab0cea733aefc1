//! A handler finishes only when the suite tells it to, so "before the result" never rests on timing.

use serde_json::{Value, json};

use super::support::{chain, column, note, plan};
use crate::Direction;
use crate::failure::{Checked, Failure, same};
use crate::probe::{Message, Probe};

super::list! { Streaming:
    incremental, "stream-incremental", Full, Requests,
        "Each notification of a request reaches the caller while the handler is still running.";
    order, "stream-order", Full, OrderedStreams,
        "The notifications of a request keep their order.";
    edited, "stream-edited", Full, Requests,
        "Each layer sees a streamed notification, and the caller gets it as they changed it.";
    suppressed, "stream-suppressed", Full, Requests,
        "Suppressing one streamed notification ends neither the stream nor the request.";
    cancellation, "stream-cancellation", Full, Requests,
        "Cancelling a custom request in mid-stream reaches its handler through the layers.";
    cleanup_on_cancel, "stream-cleanup-on-cancel", Full, Requests,
        "When a request is cancelled, each layer cleans up, once.";
    cleanup_on_completion, "stream-cleanup-on-completion", Full, Requests,
        "Each layer cleans up once when a streaming request completes, and not before.";
    subscription, "stream-subscription", Full, StatelessServer,
        "Layers wrap `subscriptions/listen` like any request, and clean up when it is cancelled.";
}

/// Waits for `call` to arrive, and for its caller to get a first notification.
pub(super) async fn in_mid_stream(probe: &mut Probe<'_>, call: Message) -> Checked<Message> {
    probe.arrival(&call).await?;
    probe.progress(&call, "first", json!({}))?;
    same("the progress messages", &probe.streamed(&call, 1).await?, vec!["first"])?;
    Ok(call)
}

async fn streaming_call(probe: &mut Probe<'_>) -> Checked<Message> {
    let call = probe.call(note("question"));
    in_mid_stream(probe, call).await
}

async fn finish(probe: &mut Probe<'_>, call: &Message) -> Checked {
    let (_, result) = probe.complete(call, note("answer")).await?;
    same("the message of the result", &result["message"], "answer")
}

async fn incremental(probe: &mut Probe<'_>) -> Checked {
    let call = streaming_call(probe).await?;
    probe.progress(&call, "second", json!({}))?;
    same("the progress messages", &probe.streamed(&call, 2).await?, vec!["first", "second"])?;
    finish(probe, &call).await
}

async fn order(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(note("question"));
    probe.arrival(&call).await?;
    let messages: Vec<_> = (1..=16).map(|n| format!("step {n}")).collect();
    for message in &messages {
        probe.progress(&call, message, json!({}))?;
    }
    // On the wire the result must not overtake them. A caller's callbacks may lag behind its result.
    let result_follows_at_once = probe.direction == Direction::Receiving;
    if result_follows_at_once {
        probe.reply(&call, json!({ "result": note("answer") }));
    }
    same("the progress messages", &probe.streamed(&call, messages.len()).await?, messages)?;
    if result_follows_at_once {
        probe.outcome(&call).await.map(drop)
    } else {
        finish(probe, &call).await
    }
}

async fn edited(probe: &mut Probe<'_>) -> Checked {
    let call = streaming_call(probe).await?;
    let second = probe.progress(&call, "second", plan("alpha2", "edit"))?;
    let expected = json!(["first", format!("second{}", probe.nonce())]);
    same("the progress messages", &probe.streamed(&call, 2).await?, expected)?;
    let layers = chain(probe.direction.opposite());
    let entered = probe.await_events("enter", &second, layers.len()).await?;
    same("the layers that saw the notification", &column(&entered, "layer"), layers)?;
    finish(probe, &call).await
}

async fn suppressed(probe: &mut Probe<'_>) -> Checked {
    let call = streaming_call(probe).await?;
    probe.progress(&call, "second", plan("app", "drop"))?;
    probe.progress(&call, "third", json!({}))?;
    probe.streamed(&call, 2).await?;
    finish(probe, &call).await?;
    same("the progress messages", &probe.streamed(&call, 2).await?, vec!["first", "third"])
}

async fn cancellation(probe: &mut Probe<'_>) -> Checked {
    let call = streaming_call(probe).await?;
    probe.cancel(&call);
    probe.cancellation(&call).await?;
    Probe::round_trip(probe.session).await
}

/// Requires that `call` is inside every layer, and that none has ended.
async fn inside_layers(probe: &mut Probe<'_>, call: &Message) -> Checked {
    // Events are ordered, so after this call's the earlier ones are all in.
    Probe::round_trip(probe.session).await?;
    same(
        "the layers around the request",
        &column(&probe.events("enter", call), "layer"),
        chain(probe.direction),
    )?;
    same(
        "the layers that ended before the request",
        &column(&probe.events("exit", call), "layer"),
        json!([]),
    )
}

/// Requires that each layer ends once. Languages differ in the order of cleanup.
async fn cleaned_up(probe: &mut Probe<'_>, call: &Message) -> Checked {
    let layers = chain(probe.direction);
    probe.await_events("exit", call, layers.len()).await?;
    Probe::round_trip(probe.session).await?;
    let exits = probe.events("exit", call);
    let ended_once =
        |layer: &&str| exits.iter().filter(|exit| exit["layer"] == *layer).count() == 1;
    if layers.iter().all(ended_once) {
        return Ok(());
    }
    Err(Failure::new("each layer to end once", column(&exits, "layer")))
}

async fn cancel_and_clean_up(probe: &mut Probe<'_>, call: &Message) -> Checked {
    inside_layers(probe, call).await?;
    probe.cancel(call);
    cleaned_up(probe, call).await
}

async fn cleanup_on_cancel(probe: &mut Probe<'_>) -> Checked {
    let call = streaming_call(probe).await?;
    cancel_and_clean_up(probe, &call).await
}

async fn cleanup_on_completion(probe: &mut Probe<'_>) -> Checked {
    let call = streaming_call(probe).await?;
    inside_layers(probe, &call).await?;
    finish(probe, &call).await?;
    cleaned_up(probe, &call).await
}

async fn subscription(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call_method(
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    let is_acknowledgement =
        |message: &Value| message["method"] == "notifications/subscriptions/acknowledged";
    let expected = "the subscription to be acknowledged";
    probe
        .session
        .wait(expected, |session| session.received().any(is_acknowledgement).then_some(()))
        .await?;
    cancel_and_clean_up(probe, &call).await
}

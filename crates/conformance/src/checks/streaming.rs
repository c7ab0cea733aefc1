//! A handler finishes only when the suite tells it to, so "before the result" never rests on timing.

use serde_json::{Value, json};

use super::support::{chain, instruct, member_of_each, note};
use crate::combination::Direction;
use crate::driver::{Driver, MessageRef};
use crate::failure::{Checked, Failure, expect_eq};

super::list! { Streaming, since contract 1:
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
pub(super) async fn in_mid_stream(
    driver: &mut Driver<'_>,
    call: MessageRef,
) -> Checked<MessageRef> {
    driver.arrival(&call).await?;
    driver.progress(&call, "first", json!({}))?;
    expect_eq("the progress messages", &driver.streamed(&call, 1).await?, vec!["first"])?;
    Ok(call)
}

async fn streaming_call(driver: &mut Driver<'_>) -> Checked<MessageRef> {
    let call = driver.call(note("question"));
    in_mid_stream(driver, call).await
}

async fn finish(driver: &mut Driver<'_>, call: &MessageRef) -> Checked {
    let (_, result) = driver.complete(call, note("answer")).await?;
    expect_eq("the message of the result", &result["message"], "answer")
}

async fn incremental(driver: &mut Driver<'_>) -> Checked {
    let call = streaming_call(driver).await?;
    driver.progress(&call, "second", json!({}))?;
    expect_eq("the progress messages", &driver.streamed(&call, 2).await?, vec!["first", "second"])?;
    finish(driver, &call).await
}

async fn order(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(note("question"));
    driver.arrival(&call).await?;
    let messages: Vec<_> = (1..=16).map(|n| format!("step {n}")).collect();
    for message in &messages {
        driver.progress(&call, message, json!({}))?;
    }
    // When the fixture sends them, its result must not overtake them, so it is ordered at once. When the
    // fixture receives them, its progress callbacks may run after the result, so the result waits.
    let result_follows_at_once = driver.direction == Direction::Receiving;
    if result_follows_at_once {
        driver.reply(&call, json!({ "result": note("answer") }));
    }
    expect_eq("the progress messages", &driver.streamed(&call, messages.len()).await?, messages)?;
    if result_follows_at_once {
        driver.outcome(&call).await.map(drop)
    } else {
        finish(driver, &call).await
    }
}

async fn edited(driver: &mut Driver<'_>) -> Checked {
    let call = streaming_call(driver).await?;
    let second = driver.progress(&call, "second", instruct("alpha2", "edit"))?;
    let expected = json!(["first", format!("second{}", driver.nonce())]);
    expect_eq("the progress messages", &driver.streamed(&call, 2).await?, expected)?;
    let layers = chain(driver.direction.opposite());
    let entered = driver.await_events("enter", &second, layers.len()).await?;
    expect_eq("the layers that saw the notification", &member_of_each(&entered, "layer"), layers)?;
    finish(driver, &call).await
}

async fn suppressed(driver: &mut Driver<'_>) -> Checked {
    let call = streaming_call(driver).await?;
    driver.progress(&call, "second", instruct("app", "drop"))?;
    driver.progress(&call, "third", json!({}))?;
    driver.streamed(&call, 2).await?;
    finish(driver, &call).await?;
    expect_eq("the progress messages", &driver.streamed(&call, 2).await?, vec!["first", "third"])
}

async fn cancellation(driver: &mut Driver<'_>) -> Checked {
    let call = streaming_call(driver).await?;
    driver.cancel(&call);
    driver.cancellation(&call).await?;
    Driver::round_trip(driver.session).await
}

/// Requires that `call` is inside every layer, and that none has ended.
pub(super) async fn expect_inside_layers(driver: &mut Driver<'_>, call: &MessageRef) -> Checked {
    // Events arrive in order, so once this round trip has ended, all earlier events have arrived too.
    Driver::round_trip(driver.session).await?;
    expect_eq(
        "the layers around the request",
        &member_of_each(&driver.events("enter", call), "layer"),
        chain(driver.direction),
    )?;
    expect_eq(
        "the layers that ended before the request",
        &member_of_each(&driver.events("exit", call), "layer"),
        json!([]),
    )
}

/// Requires that each layer ends once. Languages differ in the order of cleanup.
pub(super) async fn expect_cleanup(driver: &mut Driver<'_>, call: &MessageRef) -> Checked {
    let layers = chain(driver.direction);
    driver.await_events("exit", call, layers.len()).await?;
    Driver::round_trip(driver.session).await?;
    let exits = driver.events("exit", call);
    let ended_once =
        |layer: &&str| exits.iter().filter(|exit| exit["layer"] == *layer).count() == 1;
    if layers.iter().all(ended_once) {
        return Ok(());
    }
    Err(Failure::new("each layer to end once", member_of_each(&exits, "layer")))
}

async fn cancel_and_clean_up(driver: &mut Driver<'_>, call: &MessageRef) -> Checked {
    expect_inside_layers(driver, call).await?;
    driver.cancel(call);
    expect_cleanup(driver, call).await
}

async fn cleanup_on_cancel(driver: &mut Driver<'_>) -> Checked {
    let call = streaming_call(driver).await?;
    cancel_and_clean_up(driver, &call).await
}

async fn cleanup_on_completion(driver: &mut Driver<'_>) -> Checked {
    let call = streaming_call(driver).await?;
    expect_inside_layers(driver, &call).await?;
    finish(driver, &call).await?;
    expect_cleanup(driver, &call).await
}

async fn subscription(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call_method(
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    let is_acknowledgement =
        |message: &Value| message["method"] == "notifications/subscriptions/acknowledged";
    let expected = "the subscription to be acknowledged";
    driver
        .session
        .wait(expected, |session| session.received().any(is_acknowledgement).then_some(()))
        .await?;
    cancel_and_clean_up(driver, &call).await
}

use serde_json::{Value, json};

use super::support::{METHOD_NOT_FOUND, OVERLAP, error, note};
use crate::Direction;
use crate::failure::{Checked, Failure, includes, lacks, same};
use crate::link::is_response;
use crate::probe::{Probe, result_of};

super::list! { CustomMethods:
    request, "custom-request", Full, Requests,
        "A custom request reaches its handler with its typed params, and its typed result reaches the caller.";
    invalid_params, "custom-invalid-params", Full, ReceivedRequests,
        "Params that do not fit the method's type get error -32602, and the handler does not run.";
    invalid_result, "custom-invalid-result", Full, SentRequests,
        "A result that does not fit the method's type is not handed to the caller as a success.";
    handler_error, "custom-error", Full, Requests,
        "A handler's error reaches the caller with its code, message and data.";
    correlation, "custom-correlation", Full, Requests,
        "Overlapping custom requests that finish in another order each get their own result.";
    unknown_method, "custom-unknown-method", Full, ReceivedRequests,
        "A method that nobody registered gets error -32601.";
    notification, "custom-notification", Full, Notifications,
        "A custom notification reaches its handler with its typed params.";
    no_response, "custom-notification-no-response", Full, Notifications,
        "A custom notification has no id and gets no response.";
}

fn payload(probe: &Probe, count: i64) -> Value {
    json!({ "message": format!("{} \"é\" 世界\n", probe.nonce()), "item": { "count": count } })
}

fn delivered(what: &str, observed: &Value, sent: &Value) -> Checked {
    same(&format!("the message of {what}"), &observed["message"], sent["message"].clone())?;
    includes(&format!("the item of {what}"), &observed["item"], &sent["item"])
}

async fn request(probe: &mut Probe<'_>) -> Checked {
    let (question, answer) = (payload(probe, 7), payload(probe, -8));
    let call = probe.call(question.clone());
    let (params, result) = probe.complete(&call, answer.clone()).await?;
    if let Some(request) = probe.on_wire(&call) {
        same("the method", &request["method"], probe.session.seed.method())?;
    }
    delivered("the params", &params, &question)?;
    delivered("the result", &result, &answer)
}

fn mistyped() -> Value {
    json!({ "message": ["not", "text"], "item": { "count": 1 } })
}

async fn invalid_params(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(mistyped());
    let outcome = probe.early_outcome(&call).await?;
    same("the error code", &outcome["error"]["code"], -32602)
}

async fn invalid_result(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(note("question"));
    probe.arrival(&call).await?;
    probe.reply(&call, json!({ "result": mistyped() }));
    lacks("the outcome", &probe.outcome(&call).await?, "result")
}

async fn handler_error(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(note("question"));
    probe.arrival(&call).await?;
    probe.reply(&call, json!({ "error": error(probe) }));
    let outcome = probe.outcome(&call).await?;
    includes("the error", &outcome["error"], &error(probe))
}

async fn correlation(probe: &mut Probe<'_>) -> Checked {
    let calls: Vec<_> = (0..OVERLAP).map(|_| probe.call(note("question"))).collect();
    for call in &calls {
        probe.arrival(call).await?;
    }
    for (n, call) in calls.iter().enumerate().rev() {
        probe.reply(call, json!({ "result": note(format!("answer {n}")) }));
    }
    for (n, call) in calls.iter().enumerate() {
        let result = result_of(probe.outcome(call).await?)?;
        same(&format!("the result of call {n}"), &result["message"], format!("answer {n}"))?;
    }
    Ok(())
}

async fn unknown_method(probe: &mut Probe<'_>) -> Checked {
    let call =
        probe.call_method(&format!("{}/unknown", probe.session.seed.method()), note("question"));
    let outcome = probe.early_outcome(&call).await?;
    same("the error code", &outcome["error"]["code"], METHOD_NOT_FOUND)
}

async fn notification(probe: &mut Probe<'_>) -> Checked {
    let news = payload(probe, 9);
    let sent = probe.notify(news.clone());
    let params = probe.arrival(&sent).await?;
    if let Some(message) = probe.on_wire(&sent) {
        same("the method", &message["method"], format!("{}/note", probe.session.seed.method()))?;
    }
    delivered("the params", &params, &news)
}

async fn no_response(probe: &mut Probe<'_>) -> Checked {
    let sent = probe.notify(note("news"));
    probe.arrival(&sent).await?;
    if probe.direction == Direction::Sending {
        return lacks("the notification", probe.on_wire(&sent).unwrap_or(&Value::Null), "id");
    }
    Probe::round_trip(probe.session).await?;
    let session = &*probe.session;
    match session
        .received()
        .find(|message| is_response(message) && !session.has_requested(&message["id"]))
    {
        Some(stray) => Err(Failure::new("no response to a notification", stray)),
        None => Ok(()),
    }
}

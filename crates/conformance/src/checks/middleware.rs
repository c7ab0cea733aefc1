use serde_json::{Value, json};

use super::support::{
    OVERLAP, chain, column, core_result, error, note, outward, outward_from, plan, signed,
    with_meta,
};
use crate::failure::{Checked, includes, lacks, same};
use crate::probe::{Message, Probe, result_of};

super::list! { Middleware:
    order, "middleware-order", Full, Requests,
        "A request passes each layer once, in the application's order, which puts its own layer between an extension's two.";
    result_order, "middleware-result-order", Full, Requests,
        "A result returns through the layers in the opposite order.";
    core_request, "middleware-core-request", Full, Requests,
        "Core requests and their results pass the same layers as custom ones.";
    edit_params, "middleware-edit-params", Full, Requests,
        "The handler gets the params as a layer changed them.";
    edit_result, "middleware-edit-result", Full, Requests,
        "The caller gets the result as a layer changed it.";
    early_return, "middleware-early-return", Full, Requests,
        "When a layer answers early, the outer layers get its result, and the inner layers and the handler are skipped.";
    refusal, "middleware-refusal", Full, Requests,
        "When a layer fails a request, the outer layers and the caller get its error, and the handler is skipped.";
    error_outward, "middleware-error-outward", Full, Requests,
        "A handler's error returns through every layer, innermost first.";
    recovery, "middleware-error-recovery", Full, Requests,
        "A layer can replace an error with a result.";
    isolation, "middleware-isolation", Full, Requests,
        "What layers do to one call does not show in the calls that overlap it.";
    notification, "middleware-notification", Full, Notifications,
        "A notification passes each layer in order, and its handler gets it as they changed it.";
    suppression, "middleware-notification-suppressed", Full, Notifications,
        "A layer can suppress one notification without affecting the next.";
}

/// The params and result of a custom call, as they were delivered.
async fn exchange(probe: &mut Probe<'_>, meta: Value) -> Checked<(Value, Value)> {
    let call = probe.call(with_meta(note("question"), meta));
    probe.complete(&call, note("answer")).await
}

async fn order(probe: &mut Probe<'_>) -> Checked {
    let (params, _) = exchange(probe, json!({})).await?;
    signed("the request", &params, chain(probe.direction))
}

async fn result_order(probe: &mut Probe<'_>) -> Checked {
    let (_, result) = exchange(probe, json!({})).await?;
    signed("the result", &result, outward(probe.direction))
}

async fn core_request(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call_core(json!({}));
    let (params, result) = probe.complete(&call, core_result(probe, &json!({})).0).await?;
    signed("the request", &params, chain(probe.direction))?;
    signed("the result", &result, outward(probe.direction))
}

async fn edit_params(probe: &mut Probe<'_>) -> Checked {
    let (params, _) = exchange(probe, plan("app", "edit")).await?;
    same("the message of the params", &params["message"], format!("question{}", probe.nonce()))
}

async fn edit_result(probe: &mut Probe<'_>) -> Checked {
    let (_, result) = exchange(probe, plan("alpha2", "edit")).await?;
    same("the message of the result", &result["message"], format!("answer{}", probe.nonce()))
}

/// Requires that the layers from `layer` outward, and no others, ended in turn with the error `code`, or none.
async fn unwound(probe: &mut Probe<'_>, call: &Message, layer: &str, code: Value) -> Checked {
    let layers = outward_from(layer, probe.direction);
    let exits = probe.await_events("exit", call, layers.len()).await?;
    same("the layers that ended", &column(&exits, "layer"), layers.clone())?;
    same("the error codes that they saw", &column(&exits, "error"), vec![code; layers.len()])
}

async fn early_return(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(with_meta(note("question"), plan("alpha2", "answer")));
    let result = result_of(probe.early_outcome(&call).await?)?;
    same("the message of the result", &result["message"], probe.nonce())?;
    signed("the result", &result, outward_from("alpha2", probe.direction))?;
    unwound(probe, &call, "alpha2", Value::Null).await?;
    Probe::round_trip(probe.session).await?;
    probe.never_arrived(&call)
}

async fn refusal(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(with_meta(note("question"), plan("app", "refuse")));
    let outcome = probe.early_outcome(&call).await?;
    includes("the error", &outcome["error"], &json!({ "code": 3371, "message": probe.nonce() }))?;
    unwound(probe, &call, "app", 3371.into()).await?;
    Probe::round_trip(probe.session).await?;
    probe.never_arrived(&call)
}

async fn fail(probe: &mut Probe<'_>, meta: Value) -> Checked<(Message, Value)> {
    let call = probe.call(with_meta(note("question"), meta));
    signed("the request", &probe.arrival(&call).await?, chain(probe.direction))?;
    probe.reply(&call, json!({ "error": error(probe) }));
    let outcome = probe.outcome(&call).await?;
    Ok((call, outcome))
}

async fn error_outward(probe: &mut Probe<'_>) -> Checked {
    let (call, outcome) = fail(probe, json!({})).await?;
    let code = error(probe)["code"].take();
    same("the error code", &outcome["error"]["code"], code.clone())?;
    unwound(probe, &call, outward(probe.direction)[0], code).await
}

async fn recovery(probe: &mut Probe<'_>) -> Checked {
    let (_, outcome) = fail(probe, plan("app", "recover")).await?;
    let result = result_of(outcome)?;
    same("the message of the result", &result["message"], probe.nonce())?;
    signed("the result", &result, outward_from("app", probe.direction))
}

/// Every call is inside all of its layers before any is answered. Layers edit the even ones.
async fn isolation(probe: &mut Probe<'_>) -> Checked {
    let own_key = |n: usize| format!("com.example/call{n}");
    let mut calls = Vec::new();
    for n in 0..OVERLAP {
        let mut meta = if n % 2 == 0 { plan("app", "edit") } else { json!({}) };
        meta[own_key(n)] = n.into();
        calls.push(probe.call(with_meta(note(format!("call {n}")), meta)));
    }
    for call in &calls {
        probe.arrival(call).await?;
    }
    for (n, call) in calls.iter().enumerate().rev() {
        let (params, result) = probe.complete(call, note(format!("call {n}"))).await?;
        signed(&format!("request {n}"), &params, chain(probe.direction))?;
        signed(&format!("result {n}"), &result, outward(probe.direction))?;
        let message = format!("call {n}{}", if n % 2 == 0 { probe.nonce() } else { String::new() });
        for (what, payload) in [(format!("request {n}"), params), (format!("result {n}"), result)] {
            same(&format!("the message of {what}"), &payload["message"], message.clone())?;
            for other in (0..OVERLAP).filter(|other| *other != n) {
                lacks(&format!("the _meta of {what}"), &payload["_meta"], &own_key(other))?;
            }
        }
    }
    Ok(())
}

async fn notification(probe: &mut Probe<'_>) -> Checked {
    let sent = probe.notify(with_meta(note("news"), plan("beta", "edit")));
    let params = probe.arrival(&sent).await?;
    signed("the notification", &params, chain(probe.direction))?;
    same("the message of the notification", &params["message"], format!("news{}", probe.nonce()))
}

async fn suppression(probe: &mut Probe<'_>) -> Checked {
    let dropped = probe.notify(with_meta(note("dropped"), plan("app", "drop")));
    let kept = probe.notify(note("kept"));
    probe.arrival(&kept).await?;
    Probe::round_trip(probe.session).await?;
    probe.never_arrived(&dropped)?;
    // It must be the layer that stopped it.
    let passed: Vec<_> = outward_from("app", probe.direction).into_iter().rev().collect();
    let entered = probe.await_events("enter", &dropped, passed.len()).await?;
    same("the layers that saw the notification", &column(&entered, "layer"), passed)
}

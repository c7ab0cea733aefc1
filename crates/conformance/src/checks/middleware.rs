use serde_json::{Value, json};

use super::support::{
    CONCURRENT_CALLS, chain, core_result, error, expect_trail, instruct, member_of_each, note,
    outward, outward_from, with_meta,
};
use crate::driver::{Driver, MessageRef, result_of};
use crate::failure::{Checked, expect_absent, expect_eq, expect_members};

super::list! { Middleware, since contract 1:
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
async fn complete_call(driver: &mut Driver<'_>, meta: Value) -> Checked<(Value, Value)> {
    let call = driver.call(with_meta(note("question"), meta));
    driver.complete(&call, note("answer")).await
}

async fn order(driver: &mut Driver<'_>) -> Checked {
    let (params, _) = complete_call(driver, json!({})).await?;
    expect_trail("the request", &params, chain(driver.direction))
}

async fn result_order(driver: &mut Driver<'_>) -> Checked {
    let (_, result) = complete_call(driver, json!({})).await?;
    expect_trail("the result", &result, outward(driver.direction))
}

async fn core_request(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call_core(json!({}));
    let (params, result) = driver.complete(&call, core_result(driver, &json!({})).0).await?;
    expect_trail("the request", &params, chain(driver.direction))?;
    expect_trail("the result", &result, outward(driver.direction))
}

async fn edit_params(driver: &mut Driver<'_>) -> Checked {
    let (params, _) = complete_call(driver, instruct("app", "edit")).await?;
    expect_eq(
        "the message of the params",
        &params["message"],
        format!("question{}", driver.nonce()),
    )
}

async fn edit_result(driver: &mut Driver<'_>) -> Checked {
    let (_, result) = complete_call(driver, instruct("alpha2", "edit")).await?;
    expect_eq("the message of the result", &result["message"], format!("answer{}", driver.nonce()))
}

/// Requires that exactly the layers from `layer` outward ended, in that order, with the error `code` (`null` for none).
async fn expect_exits(
    driver: &mut Driver<'_>,
    call: &MessageRef,
    layer: &str,
    code: Value,
) -> Checked {
    let layers = outward_from(layer, driver.direction);
    let exits = driver.await_events("exit", call, layers.len()).await?;
    expect_eq("the layers that ended", &member_of_each(&exits, "layer"), layers.clone())?;
    expect_eq(
        "the error codes that they saw",
        &member_of_each(&exits, "error"),
        vec![code; layers.len()],
    )
}

async fn early_return(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(with_meta(note("question"), instruct("alpha2", "answer")));
    let result = result_of(driver.early_outcome(&call).await?)?;
    expect_eq("the message of the result", &result["message"], driver.nonce())?;
    expect_trail("the result", &result, outward_from("alpha2", driver.direction))?;
    expect_exits(driver, &call, "alpha2", Value::Null).await?;
    Driver::round_trip(driver.session).await?;
    driver.never_arrived(&call)
}

async fn refusal(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(with_meta(note("question"), instruct("app", "refuse")));
    let outcome = driver.early_outcome(&call).await?;
    expect_members(
        "the error",
        &outcome["error"],
        &json!({ "code": 3371, "message": driver.nonce() }),
    )?;
    expect_exits(driver, &call, "app", 3371.into()).await?;
    Driver::round_trip(driver.session).await?;
    driver.never_arrived(&call)
}

async fn fail(driver: &mut Driver<'_>, meta: Value) -> Checked<(MessageRef, Value)> {
    let call = driver.call(with_meta(note("question"), meta));
    expect_trail("the request", &driver.arrival(&call).await?, chain(driver.direction))?;
    driver.reply(&call, json!({ "error": error(driver) }));
    let outcome = driver.outcome(&call).await?;
    Ok((call, outcome))
}

async fn error_outward(driver: &mut Driver<'_>) -> Checked {
    let (call, outcome) = fail(driver, json!({})).await?;
    let code = error(driver)["code"].take();
    expect_eq("the error code", &outcome["error"]["code"], code.clone())?;
    expect_exits(driver, &call, outward(driver.direction)[0], code).await
}

async fn recovery(driver: &mut Driver<'_>) -> Checked {
    let (_, outcome) = fail(driver, instruct("app", "recover")).await?;
    let result = result_of(outcome)?;
    expect_eq("the message of the result", &result["message"], driver.nonce())?;
    expect_trail("the result", &result, outward_from("app", driver.direction))
}

/// Every call is inside all of its layers before any is answered. A layer edits every second call.
async fn isolation(driver: &mut Driver<'_>) -> Checked {
    let own_key = |n: usize| format!("com.example/call{n}");
    let mut calls = Vec::new();
    for n in 0..CONCURRENT_CALLS {
        let mut meta = if n % 2 == 0 { instruct("app", "edit") } else { json!({}) };
        meta[own_key(n)] = n.into();
        calls.push(driver.call(with_meta(note(format!("call {n}")), meta)));
    }
    for call in &calls {
        driver.arrival(call).await?;
    }
    for (n, call) in calls.iter().enumerate().rev() {
        let (params, result) = driver.complete(call, note(format!("call {n}"))).await?;
        expect_trail(&format!("request {n}"), &params, chain(driver.direction))?;
        expect_trail(&format!("result {n}"), &result, outward(driver.direction))?;
        let message =
            format!("call {n}{}", if n % 2 == 0 { driver.nonce() } else { String::new() });
        for (what, payload) in [(format!("request {n}"), params), (format!("result {n}"), result)] {
            expect_eq(&format!("the message of {what}"), &payload["message"], message.clone())?;
            for other in (0..CONCURRENT_CALLS).filter(|other| *other != n) {
                expect_absent(&format!("the _meta of {what}"), &payload["_meta"], &own_key(other))?;
            }
        }
    }
    Ok(())
}

async fn notification(driver: &mut Driver<'_>) -> Checked {
    let sent = driver.notify(with_meta(note("news"), instruct("beta", "edit")));
    let params = driver.arrival(&sent).await?;
    expect_trail("the notification", &params, chain(driver.direction))?;
    expect_eq(
        "the message of the notification",
        &params["message"],
        format!("news{}", driver.nonce()),
    )
}

async fn suppression(driver: &mut Driver<'_>) -> Checked {
    let dropped = driver.notify(with_meta(note("dropped"), instruct("app", "drop")));
    let kept = driver.notify(note("kept"));
    driver.arrival(&kept).await?;
    Driver::round_trip(driver.session).await?;
    driver.never_arrived(&dropped)?;
    // The notification must have reached `app`, and not have been lost on the way.
    let passed: Vec<_> = outward_from("app", driver.direction).into_iter().rev().collect();
    let entered = driver.await_events("enter", &dropped, passed.len()).await?;
    expect_eq("the layers that saw the notification", &member_of_each(&entered, "layer"), passed)
}

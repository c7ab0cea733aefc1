use serde_json::{Value, json};

use super::support::{CONCURRENT_CALLS, METHOD_NOT_FOUND, error, note};
use crate::combination::Direction;
use crate::driver::{Driver, result_of};
use crate::failure::{Checked, Failure, expect_absent, expect_eq, expect_members};
use crate::transport::is_response;

super::list! { CustomMethods, since contract 1:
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

fn payload(driver: &Driver, count: i64) -> Value {
    json!({ "message": format!("{} \"é\" 世界\n", driver.nonce()), "item": { "count": count } })
}

fn expect_note(what: &str, observed: &Value, sent: &Value) -> Checked {
    expect_eq(&format!("the message of {what}"), &observed["message"], sent["message"].clone())?;
    expect_members(&format!("the item of {what}"), &observed["item"], &sent["item"])
}

async fn request(driver: &mut Driver<'_>) -> Checked {
    let (question, answer) = (payload(driver, 7), payload(driver, -8));
    let call = driver.call(question.clone());
    let (params, result) = driver.complete(&call, answer.clone()).await?;
    if let Some(request) = driver.on_wire(&call) {
        expect_eq("the method", &request["method"], driver.session.seed.method())?;
    }
    expect_note("the params", &params, &question)?;
    expect_note("the result", &result, &answer)
}

fn mistyped() -> Value {
    json!({ "message": ["not", "text"], "item": { "count": 1 } })
}

async fn invalid_params(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(mistyped());
    let outcome = driver.early_outcome(&call).await?;
    expect_eq("the error code", &outcome["error"]["code"], -32602)
}

async fn invalid_result(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(note("question"));
    driver.arrival(&call).await?;
    driver.reply(&call, json!({ "result": mistyped() }));
    expect_absent("the outcome", &driver.outcome(&call).await?, "result")
}

async fn handler_error(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(note("question"));
    driver.arrival(&call).await?;
    driver.reply(&call, json!({ "error": error(driver) }));
    let outcome = driver.outcome(&call).await?;
    expect_members("the error", &outcome["error"], &error(driver))
}

async fn correlation(driver: &mut Driver<'_>) -> Checked {
    let calls: Vec<_> = (0..CONCURRENT_CALLS).map(|_| driver.call(note("question"))).collect();
    for call in &calls {
        driver.arrival(call).await?;
    }
    for (n, call) in calls.iter().enumerate().rev() {
        driver.reply(call, json!({ "result": note(format!("answer {n}")) }));
    }
    for (n, call) in calls.iter().enumerate() {
        let result = result_of(driver.outcome(call).await?)?;
        expect_eq(&format!("the result of call {n}"), &result["message"], format!("answer {n}"))?;
    }
    Ok(())
}

async fn unknown_method(driver: &mut Driver<'_>) -> Checked {
    let call =
        driver.call_method(&format!("{}/unknown", driver.session.seed.method()), note("question"));
    let outcome = driver.early_outcome(&call).await?;
    expect_eq("the error code", &outcome["error"]["code"], METHOD_NOT_FOUND)
}

async fn notification(driver: &mut Driver<'_>) -> Checked {
    let news = payload(driver, 9);
    let sent = driver.notify(news.clone());
    let params = driver.arrival(&sent).await?;
    if let Some(message) = driver.on_wire(&sent) {
        expect_eq(
            "the method",
            &message["method"],
            format!("{}/note", driver.session.seed.method()),
        )?;
    }
    expect_note("the params", &params, &news)
}

async fn no_response(driver: &mut Driver<'_>) -> Checked {
    let sent = driver.notify(note("news"));
    driver.arrival(&sent).await?;
    if driver.direction == Direction::Sending {
        return expect_absent(
            "the notification",
            driver.on_wire(&sent).unwrap_or(&Value::Null),
            "id",
        );
    }
    Driver::round_trip(driver.session).await?;
    let session = &*driver.session;
    match session
        .received()
        .find(|message| is_response(message) && !session.has_requested(&message["id"]))
    {
        Some(stray) => Err(Failure::new("no response to a notification", stray)),
        None => Ok(()),
    }
}

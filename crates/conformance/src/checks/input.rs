//! Input rounds: a tool asks a question in an `input_required` result, and is called again with the answer.

use serde_json::{Value, json};

use super::support::{chain, core_result, expect_trail, member_of_each, outward};
use crate::combination::Direction;
use crate::driver::{Driver, MessageRef, result_of};
use crate::failure::{Checked, expect_eq};

super::list! { Middleware, since contract 2:
    round_trip, "input-round-trip", Full, StatelessRequests,
        "An input round works under middleware: the answer arrives, and the retry and its result pass each layer once.";
    interim_result, "input-required-result", Full, StatelessRequests,
        "A result that asks for input returns through every layer, innermost first.";
}

/// The name of the one input request.
const QUESTION: &str = "question";

/// What the two requests of an input round delivered.
struct Round {
    first_call: MessageRef,
    /// The answer to the question, as the tool got it.
    answer: Value,
    retry_params: Value,
    final_result: Value,
}

fn question() -> Value {
    let schema = json!({ "type": "object", "properties": { "answer": { "type": "string" } } });
    json!({ "mode": "form", "message": "What is the nonce?", "requestedSchema": schema })
}

async fn run_round(driver: &mut Driver<'_>) -> Checked<Round> {
    let first_call = driver.call_core(json!({}));
    driver.arrival(&first_call).await?;
    match driver.direction {
        Direction::Receiving => fixture_asks(driver, first_call).await,
        Direction::Sending => fixture_answers(driver, first_call).await,
    }
}

async fn fixture_asks(driver: &mut Driver<'_>, first_call: MessageRef) -> Checked<Round> {
    driver.session.order(json!({ "do": "ask", "key": first_call.key, "params": question() }));
    let interim = result_of(driver.outcome(&first_call).await?)?;
    expect_eq("the type of the first result", &interim["resultType"], "input_required")?;
    let asked = &interim["inputRequests"][QUESTION]["params"];
    expect_eq("the question", &asked["message"], question()["message"].take())?;

    let accepted = json!({ "action": "accept", "content": { "answer": driver.nonce() } });
    let mut params =
        json!({ "name": "probe", "arguments": {}, "inputResponses": { QUESTION: accepted } });
    if let Some(state) = interim.get("requestState") {
        params["requestState"] = state.clone();
    }
    let retry = driver.call_method("tools/call", params);
    let (retry_params, final_result) =
        driver.complete(&retry, core_result(driver, &json!({})).0).await?;
    let answer = driver.events("handled", &retry)[0]["input"].clone();
    Ok(Round { first_call, answer, retry_params, final_result })
}

async fn fixture_answers(driver: &mut Driver<'_>, first_call: MessageRef) -> Checked<Round> {
    let state = format!("state {}", first_call.key);
    let requests = json!({ QUESTION: { "method": "elicitation/create", "params": question() } });
    let interim =
        json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state });
    driver.reply(&first_call, json!({ "result": interim }));

    let mut retry = driver.retry_of(&first_call).await?;
    expect_eq("the state in the retry", &retry["params"]["requestState"], state)?;
    let result = core_result(driver, &json!({})).0;
    driver.session.respond(retry["id"].take(), json!({ "result": result }));
    let final_result = result_of(driver.outcome(&first_call).await?)?;
    let answer = retry["params"]["inputResponses"][QUESTION].clone();
    Ok(Round { first_call, answer, retry_params: retry["params"].take(), final_result })
}

async fn round_trip(driver: &mut Driver<'_>) -> Checked {
    let round = run_round(driver).await?;
    expect_eq("the answer", &round.answer["content"]["answer"], driver.nonce())?;
    expect_trail("the retry", &round.retry_params, chain(driver.direction))?;
    expect_trail("the final result", &round.final_result, outward(driver.direction))
}

async fn interim_result(driver: &mut Driver<'_>) -> Checked {
    // The round has ended with an event, so all earlier events have arrived.
    let round = run_round(driver).await?;
    let layers = member_of_each(&driver.events("interim", &round.first_call), "layer");
    expect_eq("the layers that saw the request for input", &layers, outward(driver.direction))
}

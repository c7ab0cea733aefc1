//! The suite stops reading, and has a handler send far more than any buffer should hold.

use std::time::Duration;

use serde_json::json;

use super::support::core_result;
use crate::driver::{Driver, result_of};
use crate::failure::{Checked, Failure, expect_eq};
use crate::session::{Health, Record, Session};

super::list! { Streaming, since contract 2:
    flow_control, "stream-flow-control", Full, ReceivedOrderedStreams,
        "A caller that stops reading holds up the handler behind the layers, and gets every notification when it reads on.";
}

const MESSAGE_BYTES: usize = 16 << 10;
const BATCH: usize = 25;
/// Leaves room for a queue of 1,024 messages in the SDK and 4 MiB in the operating system.
const MAX_MESSAGES: usize = 1500;
/// A handler that takes this long over a batch counts as held up.
const STALL: Duration = Duration::from_secs(2);

async fn flow_control(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call_core(json!({}));
    driver.arrival(&call).await?;
    let (key, session) = (&call.key, &mut *driver.session);

    session.reading = false;
    let sent = send_until_stalled(session, key).await;
    session.reading = true;
    let Some(sent) = sent? else {
        // Restarting the fixture is quicker than reading all that it has queued.
        session.health = Health::Broken;
        let observed = format!("it sent {MAX_MESSAGES} notifications of {MESSAGE_BYTES} bytes");
        return Err(Failure::new("the handler to be held up while nothing is read", observed));
    };

    let result = core_result(driver, &json!({})).0;
    driver.reply(&call, json!({ "result": result }));
    let outcome = driver.outcome(&call).await;
    let numbers = take_progress(driver.session);
    result_of(outcome?)?;
    expect_eq("the number of notifications", &numbers.len().into(), sent)?;
    if numbers.is_sorted() {
        return Ok(());
    }
    Err(Failure::new("the notifications in the order of sending", json!(numbers)))
}

/// Returns the numbers of the notifications that arrived, and removes their filler from the transcript.
fn take_progress(session: &mut Session) -> Vec<f64> {
    let number = |record: &Record| match record {
        Record::Received(message) => message["params"]["progress"].as_f64(),
        _ => None,
    };
    let numbers = session.log.iter().filter_map(number).collect();
    session.log.retain(|record| number(record).is_none());
    numbers
}

/// Returns how many notifications had been ordered when the handler of `key` stalled, if it did.
async fn send_until_stalled(session: &mut Session, key: &str) -> Checked<Option<usize>> {
    // On a busy machine any handler can look stalled, so one that should fail gets all the time it needs.
    let stall = session.known_gap_timeout.unwrap_or(STALL);
    let filler = "x".repeat(MESSAGE_BYTES);
    for sent in (0..MAX_MESSAGES).step_by(BATCH) {
        for number in sent + 1..=sent + BATCH {
            let params = json!({ "progressToken": key, "progress": number, "message": filler });
            let method = "notifications/progress";
            session.order_unrecorded(
                json!({ "do": "notify", "key": "filler", "within": key, "method": method, "params": params }),
            );
        }
        session.order(json!({ "do": "sync", "key": key }));
        let synced = |session: &Session| session.events("synced").nth(sent / BATCH).map(drop);
        if session.wait_at_most(stall, "a synced event", synced).await?.is_none() {
            return Ok(Some(sent + BATCH));
        }
    }
    Ok(None)
}

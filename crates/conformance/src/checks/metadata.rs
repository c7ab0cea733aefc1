use serde_json::{Value, json};

use super::support::{core_result, foreign_meta, instruct, note, with_meta};
use crate::driver::{Driver, PROBE};
use crate::failure::{Checked, expect_absent, expect_members};

super::list! { Middleware, since contract 1:
    edited, "meta-edited", Full, Requests,
        "A layer can add, update and remove `_meta` entries of params and results, on nested objects too.";
    preserved, "meta-preserved", Full, Requests,
        "Unknown `_meta` entries of a custom request and its result arrive unchanged, on nested objects too.";
    preserved_core, "meta-preserved-core", Full, Requests,
        "The SDK's core types keep unknown `_meta` entries, on nested objects too.";
    preserved_notification, "meta-preserved-notification", Full, Notifications,
        "Unknown `_meta` entries of a notification arrive unchanged, on nested objects too.";
    not_copied, "meta-not-copied", Full, Requests,
        "A request's `_meta` is not copied into its result.";
}

/// A note with `meta` on it and on its item.
fn annotated(meta: &Value) -> Value {
    let mut note = with_meta(note("annotated"), meta.clone());
    note["item"]["_meta"] = meta.clone();
    note
}

fn expect_meta(what: &str, note: &Value, meta: &Value) -> Checked {
    expect_members(&format!("the _meta of {what}"), &note["_meta"], meta)?;
    expect_members(&format!("the nested _meta of {what}"), &note["item"]["_meta"], meta)
}

async fn edited(driver: &mut Driver<'_>) -> Checked {
    const REMOVED: &str = "test.sep3371/removed";
    let before =
        json!({ "test.sep3371/changed": "old", REMOVED: "old", "com.example/other": "old" });
    let after = json!({ "test.sep3371/changed": driver.nonce(), "test.sep3371/added": driver.nonce(), "com.example/other": "old" });
    let mut question = annotated(&before);
    question["_meta"][PROBE] = instruct("alpha1", "edit")[PROBE].take();
    let call = driver.call(question);
    let (params, result) = driver.complete(&call, annotated(&before)).await?;
    for (what, note) in [("the params", params), ("the result", result)] {
        expect_meta(what, &note, &after)?;
        expect_absent(&format!("the _meta of {what}"), &note["_meta"], REMOVED)?;
        expect_absent(&format!("the nested _meta of {what}"), &note["item"]["_meta"], REMOVED)?;
    }
    Ok(())
}

async fn preserved(driver: &mut Driver<'_>) -> Checked {
    let (asked, answered) = (foreign_meta("params"), foreign_meta("result"));
    let call = driver.call(annotated(&asked));
    let (params, result) = driver.complete(&call, annotated(&answered)).await?;
    expect_meta("the params", &params, &asked)?;
    expect_meta("the result", &result, &answered)
}

async fn preserved_core(driver: &mut Driver<'_>) -> Checked {
    core_call_intact(driver).await.map(drop)
}

/// Requires that a core call delivers its result and all metadata, and returns the params and the result.
pub(super) async fn core_call_intact(driver: &mut Driver<'_>) -> Checked<(Value, Value)> {
    let (asked, answered) = (foreign_meta("params"), foreign_meta("result"));
    let (sent, nested) = core_result(driver, &answered);
    let call = driver.call_core(asked.clone());
    let (params, result) = driver.complete(&call, sent.clone()).await?;
    expect_members("the _meta of the params", &params["_meta"], &asked)?;
    expect_members("the _meta of the result", &result["_meta"], &answered)?;
    let [observed, expected] =
        [&result, &sent].map(|result| result.pointer(nested).unwrap_or(&Value::Null));
    expect_members(&format!("{nested} of the result"), observed, expected)?;
    Ok((params, result))
}

async fn preserved_notification(driver: &mut Driver<'_>) -> Checked {
    let meta = foreign_meta("notification");
    let sent = driver.notify(annotated(&meta));
    expect_meta("the notification", &driver.arrival(&sent).await?, &meta)
}

async fn not_copied(driver: &mut Driver<'_>) -> Checked {
    let call =
        driver.call(with_meta(note("question"), json!({ "com.example/private": driver.nonce() })));
    let (_, result) = driver.complete(&call, note("answer")).await?;
    expect_absent("the _meta of the result", &result["_meta"], "com.example/private")?;
    expect_absent("the _meta of the result", &result["_meta"], PROBE)
}

use serde_json::{Value, json};

use super::support::{core_result, foreign_meta, note, plan, with_meta};
use crate::failure::{Checked, includes, lacks};
use crate::probe::{PROBE, Probe};

super::list! { Middleware:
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

fn carries(what: &str, note: &Value, meta: &Value) -> Checked {
    includes(&format!("the _meta of {what}"), &note["_meta"], meta)?;
    includes(&format!("the nested _meta of {what}"), &note["item"]["_meta"], meta)
}

async fn edited(probe: &mut Probe<'_>) -> Checked {
    const REMOVED: &str = "test.sep3371/removed";
    let before =
        json!({ "test.sep3371/changed": "old", REMOVED: "old", "com.example/other": "old" });
    let after = json!({ "test.sep3371/changed": probe.nonce(), "test.sep3371/added": probe.nonce(), "com.example/other": "old" });
    let mut question = annotated(&before);
    question["_meta"][PROBE] = plan("alpha1", "edit")[PROBE].take();
    let call = probe.call(question);
    let (params, result) = probe.complete(&call, annotated(&before)).await?;
    for (what, note) in [("the params", params), ("the result", result)] {
        carries(what, &note, &after)?;
        lacks(&format!("the _meta of {what}"), &note["_meta"], REMOVED)?;
        lacks(&format!("the nested _meta of {what}"), &note["item"]["_meta"], REMOVED)?;
    }
    Ok(())
}

async fn preserved(probe: &mut Probe<'_>) -> Checked {
    let (asked, answered) = (foreign_meta("params"), foreign_meta("result"));
    let call = probe.call(annotated(&asked));
    let (params, result) = probe.complete(&call, annotated(&answered)).await?;
    carries("the params", &params, &asked)?;
    carries("the result", &result, &answered)
}

async fn preserved_core(probe: &mut Probe<'_>) -> Checked {
    core_call_intact(probe).await.map(drop)
}

/// Requires that a core call delivers its result and all metadata, and returns the params and the result.
pub(super) async fn core_call_intact(probe: &mut Probe<'_>) -> Checked<(Value, Value)> {
    let (asked, answered) = (foreign_meta("params"), foreign_meta("result"));
    let (sent, nested) = core_result(probe, &answered);
    let call = probe.call_core(asked.clone());
    let (params, result) = probe.complete(&call, sent.clone()).await?;
    includes("the _meta of the params", &params["_meta"], &asked)?;
    includes("the _meta of the result", &result["_meta"], &answered)?;
    let [observed, expected] =
        [&result, &sent].map(|result| result.pointer(nested).unwrap_or(&Value::Null));
    includes(&format!("{nested} of the result"), observed, expected)?;
    Ok((params, result))
}

async fn preserved_notification(probe: &mut Probe<'_>) -> Checked {
    let meta = foreign_meta("notification");
    let sent = probe.notify(annotated(&meta));
    carries("the notification", &probe.arrival(&sent).await?, &meta)
}

async fn not_copied(probe: &mut Probe<'_>) -> Checked {
    let call =
        probe.call(with_meta(note("question"), json!({ "com.example/private": probe.nonce() })));
    let (_, result) = probe.complete(&call, note("answer")).await?;
    lacks("the _meta of the result", &result["_meta"], "com.example/private")?;
    lacks("the _meta of the result", &result["_meta"], PROBE)
}

use serde_json::json;

use super::metadata::core_call_intact;
use super::streaming::in_mid_stream;
use super::support::{ALPHA, BETA, METHOD_NOT_FOUND, note, signed};
use crate::failure::{Checked, lacks, same};
use crate::opening::declared_capabilities;
use crate::probe::{Probe, TRAIL};

super::list! { Baseline:
    no_method, "off-no-method", Plain, ReceivedRequests,
        "An extension that is not enabled adds no method.";
    no_declaration, "off-no-declaration", Plain, Connection,
        "An extension that is not enabled is not declared, even to a peer that declares it.";
    standalone, "standalone-middleware", Middleware, Requests,
        "Application middleware runs without any extension.";
    no_method, "standalone-no-method", Middleware, ReceivedRequests,
        "Installing middleware registers no method.";
    no_declaration, "standalone-no-declaration", Middleware, Connection,
        "Installing middleware declares no extension.";
    core_call, "plain-core-call", Plain, Requests,
        "With neither extensions nor middleware, a core request and its result arrive as they were sent.";
    core_stream, "plain-core-stream", Plain, Requests,
        "With neither extensions nor middleware, progress and cancellation work.";
}

async fn no_method(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call(note("question"));
    let outcome = probe.early_outcome(&call).await?;
    same("the error code", &outcome["error"]["code"], METHOD_NOT_FOUND)
}

/// An SDK may declare extensions of its own, so only the contract's are ruled out.
async fn no_declaration(probe: &mut Probe<'_>) -> Checked {
    let capabilities = declared_capabilities(probe.session);
    [ALPHA, BETA, "test.sep3371/app", "test.sep3371/suite"]
        .into_iter()
        .try_for_each(|id| lacks("the declared extensions", &capabilities["extensions"], id))
}

async fn standalone(probe: &mut Probe<'_>) -> Checked {
    let (params, result) = core_call_intact(probe).await?;
    signed("the request", &params, vec!["app"])?;
    signed("the result", &result, vec!["app"])
}

async fn core_call(probe: &mut Probe<'_>) -> Checked {
    let (params, result) = core_call_intact(probe).await?;
    lacks("the _meta of the params", &params["_meta"], TRAIL)?;
    lacks("the _meta of the result", &result["_meta"], TRAIL)
}

async fn core_stream(probe: &mut Probe<'_>) -> Checked {
    let call = probe.call_core(json!({}));
    let call = in_mid_stream(probe, call).await?;
    probe.cancel(&call);
    probe.cancellation(&call).await
}

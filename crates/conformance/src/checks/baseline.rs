use serde_json::json;

use super::metadata::core_call_intact;
use super::streaming::in_mid_stream;
use super::support::{ALPHA, BETA, METHOD_NOT_FOUND, expect_trail, note};
use crate::driver::{Driver, TRAIL};
use crate::failure::{Checked, expect_absent, expect_eq};
use crate::startup::declared_capabilities;

super::list! { Baseline, since contract 1:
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

async fn no_method(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call(note("question"));
    let outcome = driver.early_outcome(&call).await?;
    expect_eq("the error code", &outcome["error"]["code"], METHOD_NOT_FOUND)
}

/// An SDK may declare extensions of its own, so only the contract's are ruled out.
async fn no_declaration(driver: &mut Driver<'_>) -> Checked {
    let capabilities = declared_capabilities(driver.session);
    [ALPHA, BETA, "test.sep3371/app", "test.sep3371/suite"].into_iter().try_for_each(|id| {
        expect_absent("the declared extensions", &capabilities["extensions"], id)
    })
}

async fn standalone(driver: &mut Driver<'_>) -> Checked {
    let (params, result) = core_call_intact(driver).await?;
    expect_trail("the request", &params, vec!["app"])?;
    expect_trail("the result", &result, vec!["app"])
}

async fn core_call(driver: &mut Driver<'_>) -> Checked {
    let (params, result) = core_call_intact(driver).await?;
    expect_absent("the _meta of the params", &params["_meta"], TRAIL)?;
    expect_absent("the _meta of the result", &result["_meta"], TRAIL)
}

async fn core_stream(driver: &mut Driver<'_>) -> Checked {
    let call = driver.call_core(json!({}));
    let call = in_mid_stream(driver, call).await?;
    driver.cancel(&call);
    driver.cancellation(&call).await
}

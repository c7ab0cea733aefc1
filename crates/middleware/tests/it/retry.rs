use std::time::Duration;

use axum::{extract::Request, http::StatusCode, middleware, response::IntoResponse};
use mcp_extend::{Context, Error, ErrorKind, code};
use mcp_extend_middleware::{rate_limit::RateLimit, retry::Retry, timeout::Timeout};
use mcp_extend_testkit::{serve_router, transport};

use crate::support::*;

fn eager() -> Retry {
    Retry::new().backoff(Duration::ZERO, Duration::ZERO)
}

#[tokio::test]
async fn a_failing_transport_is_retried_but_not_for_a_tool() {
    let (seen, service) = (Counter::default(), tools().build().unwrap().http());
    let counter = seen.clone();
    let flaky = middleware::from_fn(move |request: Request, next: middleware::Next| {
        let is_greeting = request.headers()["mcp-method"] == "server/discover";
        let fails = !is_greeting && !counter.next().is_multiple_of(3);
        async move {
            if fails { StatusCode::BAD_GATEWAY.into_response() } else { next.run(request).await }
        }
    });
    let url = serve_router(axum::Router::new().route_service("/", service).layer(flaky)).await;
    let client = client().sending("r", eager()).build().unwrap();
    let client = client.connect(transport(&url)).await.unwrap();
    assert_eq!((client.list_tools().await.unwrap().len(), seen.get()), (3, 3));
    assert_eq!(
        (call(&client, "quick").await.unwrap_err().kind(), seen.get()),
        (ErrorKind::Transport, 4)
    );
}

#[tokio::test]
async fn only_passing_errors_of_safe_requests_are_retried() {
    for way in Way::ALL {
        let runs = Counter::default();
        let counter = runs.clone();
        let upstream = Upstream(move |call: &mcp_extend::Call| {
            let Some(code) = call.params()["code"].as_i64() else { return Ok(Value::Null) };
            counter.next();
            Err(Error::new(code as i32, "no"))
        });
        let server = server().mount(upstream).build().unwrap();
        let client = way.connect(client().sending("r", eager().tool("safe")), &server).await;
        for (method, params, attempts) in [
            ("prompts/get", json!({"name": "a", "code": code::OVERLOADED}), 3),
            ("prompts/get", json!({"name": "a", "code": code::INTERNAL_ERROR}), 1),
            ("prompts/get", json!({"name": "a", "code": code::OVERLOADED, "requestState": "s"}), 1),
            ("tools/call", json!({"name": "safe", "code": code::OVERLOADED}), 3),
            ("tools/call", json!({"name": "other", "code": code::OVERLOADED}), 1),
        ] {
            let before = runs.get();
            ask(&client, method, params.clone()).await.unwrap_err();
            assert_eq!(runs.get() - before, attempts, "{params}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_timed_out_is_repeated_unless_it_streamed() {
    let runs = Counter::default();
    let slow = move |(), cx: Context| {
        let run = runs.next();
        async move {
            cx.progress(1.0, None, None).await;
            if !run.is_multiple_of(2) {
                std::future::pending::<()>().await;
            }
            Ok(format!("{run} {:?}", cx.cancellation().reason()))
        }
    };
    let server = server().tool("slow", "", slow).build().unwrap();
    let client = client()
        .sending("r", Retry::new().tool("slow"))
        .sending("t", Timeout::new(Duration::from_secs(1)));
    let client = PIPE.connect(client, &server).await;
    assert_eq!(call(&client, "slow").await.unwrap()["content"][0]["text"], "2 None");
    client.call_tool("slow", ()).progress(true).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_a_rate_limit_asks() {
    let limit = RateLimit::new(1, Duration::from_secs(4));
    let server = tools().receiving("r", limit).build().unwrap();
    let client = PIPE.connect(client().sending("r", Retry::new().attempts(2)), &server).await;
    client.list_tools().await.unwrap();
    client.list_tools().await.unwrap();
}

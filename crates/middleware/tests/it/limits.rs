use std::time::Duration;

use mcp_extend::{Call, Context, ErrorKind, Next, Reason, code};
use mcp_extend_middleware::{
    concurrency_limit::ConcurrencyLimit,
    rate_limit::RateLimit,
    timeout::Timeout,
    tower::{Request, Rest, Tower},
    validate::Validate,
};
use tokio::{sync::mpsc, time::advance};
use tower::{ServiceBuilder, ServiceExt};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_timeout_tells_the_handler_why() {
    for way in Way::ALL {
        let (reasons, mut seen) = mpsc::unbounded_channel();
        let server = server()
            .tool("wait", "", move |(), cx: Context| {
                let reasons = reasons.clone();
                async move {
                    reasons.send(cx.cancellation().cancelled().await).unwrap();
                    Ok("partial".to_owned())
                }
            })
            .receiving("t", Timeout::new(HOUR).method("tools/call", Duration::from_millis(1)));
        let client = way.connect(client(), &server.build().unwrap()).await;
        assert!(call(&client, "wait").await.unwrap_err().message().contains("timed out"));
        assert_eq!(seen.recv().await, Some(Reason::TimedOut));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_spares_a_listen_stream() {
    let timeout = Timeout::new(Duration::from_secs(1));
    let server = tools().receiving("t", timeout.clone()).build().unwrap();
    let client = PIPE.connect(client().sending("t", timeout), &server).await;
    let mut changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
    assert!(call(&client, "stuck").await.is_err());
    advance(HOUR).await;
    server.notifier().publish::<mcp_extend::method::ToolsChanged>(()).unwrap();
    assert!(changes.message().await.is_some());
}

#[tokio::test]
async fn one_slot_serves_subrequests_and_streams_and_is_freed_by_cancellation() {
    for way in Way::ALL {
        let server = tools().receiving("c", ConcurrencyLimit::new(1)).build().unwrap();
        let client = way.connect(client(), &server).await;
        let _changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        let running = occupy(&client).await;
        let (waiting, ()) = tokio::join!(call(&client, "nested"), async { drop(running) });
        assert_eq!(waiting.unwrap()["content"][0]["text"], "3");
    }
}

#[tokio::test]
async fn a_full_queue_refuses_only_its_own_caller() {
    for way in Way::ALL {
        let limit = ConcurrencyLimit::per_caller(1).queue(0).exempt("tools/list");
        let server = tools().receiving("c", limit).build().unwrap();
        let ann = way.connect_as("ann", client(), &server).await;
        let _running = occupy(&ann).await;
        assert_eq!(call(&ann, "quick").await.unwrap_err().code(), code::OVERLOADED);
        ann.list_tools().await.unwrap();
        call(&way.connect_as("bob", client(), &server).await, "quick").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_layer_may_call_while_it_holds_the_last_slot() {
    let limited = client().sending("c", ConcurrencyLimit::new(1)).extension(Validate::new());
    call(&PIPE.connect(limited, &tools().build().unwrap()).await, "quick").await.unwrap();
}

#[tokio::test]
async fn a_rate_is_by_caller_and_method_and_skips_subrequests() {
    for way in Way::ALL {
        let limit = RateLimit::new(1, HOUR).method("tools/call", 2, HOUR);
        let server = tools().receiving("r", limit).build().unwrap();
        for caller in ["ann", "bob"] {
            let client = way.connect_as(caller, client(), &server).await;
            call(&client, "nested").await.unwrap();
            call(&client, "nested").await.unwrap();
            assert_eq!(call(&client, "quick").await.unwrap_err().code(), code::OVERLOADED);
            client.list_tools().await.unwrap();
            assert_eq!(client.list_tools().await.unwrap_err().code(), code::OVERLOADED);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn newcomers_to_a_full_table_share_and_reset_nobody() {
    let server = tools().receiving("r", RateLimit::new(1, HOUR).max_callers(1)).build().unwrap();
    let quick =
        async |caller| call(&PIPE.connect_as(caller, client(), &server).await, "quick").await;
    quick("ann").await.unwrap();
    quick("bob").await.unwrap();
    quick("cy").await.unwrap_err();
    let refusal = quick("ann").await.unwrap_err();
    assert_eq!(refusal.data().unwrap()["retryAfterMs"].as_i64(), Some(3_600_000));
    advance(HOUR).await;
    quick("cy").await.unwrap();
    quick("bob").await.unwrap();
}

#[tokio::test]
async fn tower_sheds_load_but_not_subrequests() {
    for way in Way::ALL {
        let stack = Tower::new(ServiceBuilder::new().load_shed().concurrency_limit(1));
        let client = way.connect(client(), &tools().receiving("t", stack).build().unwrap()).await;
        call(&client, "nested").await.unwrap();
        assert_eq!(call(&client, "absent").await.unwrap_err().code(), code::INVALID_PARAMS);
        let _running = occupy(&client).await;
        assert_eq!(call(&client, "quick").await.unwrap_err().code(), code::OVERLOADED);
    }
}

#[tokio::test(start_paused = true)]
async fn tower_times_out_and_cancels_through_a_service_that_is_not_clone() {
    let stack = ServiceBuilder::new().rate_limit(9, HOUR).timeout(Duration::from_secs(1));
    let (attempts, mut seen) = mpsc::unbounded_channel();
    let inner = move |call: Call, next: Next| {
        attempts.send(call.cancellation().clone()).unwrap();
        next.run(call)
    };
    let inner = mcp_extend::Layer::new(inner).only_named("tools/call");
    let client = client().sending("t", Tower::for_all(stack)).sending("inner", inner);
    let client = PIPE.connect(client, &tools().build().unwrap()).await;
    let error = call(&client, "stuck").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled(Reason::TimedOut));
    assert!(seen.recv().await.unwrap().reason().is_some());
}

#[tokio::test]
async fn a_tower_guard_also_sees_subrequests_and_streams() {
    let guard = || {
        tower::layer::layer_fn(|rest: Rest| {
            tower::service_fn(move |request: Request| {
                let rest = rest.clone();
                async move {
                    match request.call.method() {
                        "tools/list" | "subscriptions/listen" => {
                            Err(mcp_extend::Error::new(7, "No"))
                        }
                        _ => rest.oneshot(request).await,
                    }
                }
            })
        })
    };
    for (tower, refuses) in [(Tower::new(guard()), true), (Tower::for_ordinary(guard()), false)] {
        let client = PIPE.connect(client(), &tools().receiving("t", tower).build().unwrap()).await;
        assert_eq!(client.list_tools().await.unwrap_err().code(), 7);
        assert_eq!(call(&client, "nested").await.is_err(), refuses);
        assert_eq!(client.listen(json!({"toolsListChanged": true})).await.is_err(), refuses);
    }
}

#[tokio::test(start_paused = true)]
async fn tower_limits_neither_count_nor_end_a_stream() {
    let stack = ServiceBuilder::new().rate_limit(1, HOUR * 9).concurrency_limit(1);
    let server = tools().receiving("t", Tower::new(stack.timeout(HOUR))).build().unwrap();
    let client = PIPE.connect(client(), &server).await;
    let mut changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
    call(&client, "nested").await.unwrap();
    advance(HOUR * 2).await;
    server.notifier().publish::<mcp_extend::method::ToolsChanged>(()).unwrap();
    assert!(changes.message().await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_all_tower_services_share_refuses_where_it_would_deadlock() {
    let tower = Tower::new(tower::limit::GlobalConcurrencyLimitLayer::new(1));
    let client = PIPE.connect(client(), &tools().receiving("t", tower).build().unwrap()).await;
    assert_eq!(call(&client, "nested").await.unwrap_err().code(), code::OVERLOADED);
}

fn ask_for_roots(cx: &Context, key: &str) -> Result<(), mcp_extend::Error> {
    cx.input::<mcp_extend::method::ListRoots>(key, ()).map(drop)
}

fn with_roots() -> mcp_extend::Builder<mcp_extend::Client> {
    client().on_roots(|(), _| async { Ok(serde_json::from_value(json!({"roots": []}))?) })
}

#[tokio::test]
async fn a_call_with_input_rounds_counts_once_on_either_side() {
    for (way, on_server) in Way::ALL.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let server = tools().tool("ask", "", |(), cx: Context| async move {
            ask_for_roots(&cx, "first")?;
            ask_for_roots(&cx, "second")?;
            Ok("asked".to_owned())
        });
        let limit = RateLimit::per_second(1000).method("tools/call", 1, HOUR);
        let (client, server) = match on_server {
            true => (with_roots(), server.receiving("limit", limit)),
            false => (with_roots().sending("limit", limit), server),
        };
        let client = way.connect(client, &server.build().unwrap()).await;
        assert_eq!(call(&client, "ask").await.unwrap()["content"][0]["text"], "asked");
        assert_eq!(call(&client, "quick").await.unwrap_err().code(), code::OVERLOADED);
    }
}

#[tokio::test]
async fn a_faked_or_replayed_round_counts() {
    let server = tools().tool("ask", "", |(), cx: Context| async move {
        ask_for_roots(&cx, "roots").map(|()| String::new())
    });
    let server = server.receiving("limit", RateLimit::new(1, HOUR)).build().unwrap();
    let client = PIPE.connect(with_roots(), &server).await;
    let asked = client.call_tool("ask", ()).single_round().await.unwrap();
    let round = |name: &str, state: &Value| {
        let responses = json!({"roots": {"roots": []}});
        let params = json!({"name": name, "arguments": {}, "requestState": state, "inputResponses": responses});
        ask(&client, "tools/call", params)
    };
    let state: Value = asked["requestState"].decode().unwrap();
    assert_eq!(round("quick", &state).await.unwrap_err().code(), code::OVERLOADED);
    assert_eq!(round("ask", &json!("forged")).await.unwrap_err().code(), code::OVERLOADED);
    round("ask", &state).await.unwrap();
    assert_eq!(round("ask", &state).await.unwrap_err().code(), code::OVERLOADED);
}

#[tokio::test]
async fn a_round_that_an_outer_layer_asked_for_is_no_way_past_the_limit() {
    for way in Way::ALL {
        let approve = |call: Call, next: Next| async move {
            ask_for_roots(&call, "roots")?;
            next.run(call).await
        };
        let approve = mcp_extend::Layer::new(approve).only_named("tools/call");
        let limit = RateLimit::per_second(1000).method("tools/call", 1, HOUR);
        let server = tools().receiving("approve", approve).receiving("limit", limit);
        let client = way.connect(with_roots(), &server.build().unwrap()).await;
        call(&client, "quick").await.unwrap();
        assert_eq!(call(&client, "quick").await.unwrap_err().code(), code::OVERLOADED);
    }
}

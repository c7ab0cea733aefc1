//! A chain as middleware, on the server and on the client.

use mcp_extend::{Entry, Error, Payload, code, testing};
use mcp_extend_interceptors::{
    Interceptor, Interceptors, Invocation, List, ListParams, Mutation, Overrides, Severity,
    TIMEOUT, Validation,
};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_order_follows_the_direction_and_not_the_phase() {
    let pair = || [replacing("redact", "secret", "***"), forbidding("guard", "secret")];
    let requests = running(pair().map(|it| it.on_request(CALL)));
    let responses = running(pair().map(|it| it.on_response(CALL)));
    // Whoever sends redacts first, and passes. Whoever receives validates first, and refuses.
    for (interceptors, sender) in [(requests, "client"), (responses, "server")] {
        let sides = ["server", "client"].into_iter().cycle();
        for (client, side) in everywhere(&interceptors).await.iter().zip(sides) {
            let expected =
                if side == sender { Ok("***".to_owned()) } else { Err(code::INVALID_PARAMS) };
            assert_eq!(echo(client, "secret").await.map_err(|error| error.code()), expected);
        }
    }
}

#[tokio::test]
async fn mutators_run_by_priority_and_then_by_name() {
    let mutators =
        [signing("c"), signing("a").priority(1), signing("d").priority(-1), signing("b")];
    for client in everywhere(&running(mutators.map(|it| it.on_request(CALL)))).await {
        assert_eq!(echo(&client, "$").await.unwrap(), "dbca$");
    }
}

#[tokio::test]
async fn a_failed_mutation_stops_everything_and_shows_no_payload() {
    let seen = Seen::default();
    let stages = [signing("a"), failing("b"), replacing("c", "secret", "***"), seen.by("after")];
    let interceptors = running(stages.map(|it| it.on_response(CALL)));
    for way in Way::ALL {
        let server = echoing().extension(interceptors.clone()).build().unwrap();
        let error = echo(&way.connect(client(), &server).await, "secret$").await.unwrap_err();
        assert_error(&error, code::INTERNAL_ERROR, json!({"failedInterceptor": "b"}));
        assert_eq!(error.message(), "Interceptor mutation failed: b");
        assert!(seen.take().is_empty());
    }
}

#[tokio::test]
async fn a_validators_words_go_only_to_the_peer_that_sent_the_payload() {
    let errors = |message| json!({"validationErrors": [{"interceptor": "guard", "severity": "error", "message": message}]});
    let requests = running([forbidding("guard", "secret").on_request(CALL)]);
    for client in everywhere(&requests).await {
        let error = echo(&client, "secret").await.unwrap_err();
        assert_error(&error, code::INVALID_PARAMS, errors("found secret"));
        assert_eq!(error.message(), "Interceptor validation failed: guard: found secret");
    }
    for client in everywhere(&running([forbidding("guard", "secret").on_response(CALL)])).await {
        let error = echo(&client, "secret").await.unwrap_err();
        assert_error(&error, code::INVALID_PARAMS, errors("The message was refused"));
        assert!(!error.message().contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn warnings_audits_and_open_failures_block_nothing() {
    let warns = |_| async { Ok(Validation::pass().with(Severity::Warn, "hm")) };
    let harmless = [
        Interceptor::validator("warns", warns),
        forbidding("audited", "$").audit(),
        signing("shadow").audit(),
        failing("broken-audit").audit(),
        failing("open").fail_open(),
        signing("z"),
    ];
    let brief = Overrides { timeout_ms: Some(1), ..Overrides::default() };
    let interceptors = running(harmless.map(|it| it.on_request(CALL)))
        .run_with(hanging("slow-audit").0.audit().on_request(CALL), brief.clone())
        .run_with(hanging("slow-open").0.fail_open().on_request(CALL), brief);
    for client in everywhere(&interceptors).await {
        assert_eq!(echo(&client, "$").await.unwrap(), "z$");
    }
}

#[tokio::test]
async fn a_panic_or_a_timeout_blocks_by_default() {
    let panics = Interceptor::validator("panics", |it: Invocation| async move {
        assert!(!it.payload.to_json().contains("boom"));
        Ok(Validation::pass())
    });
    for client in everywhere(&running([panics.on_request(CALL)])).await {
        let data = json!({"interceptor": "panics", "reason": "It gave no verdict"});
        assert_error(&echo(&client, "boom").await.unwrap_err(), code::INTERNAL_ERROR, data);
    }
    let (slow, mut dropped) = hanging("slow");
    let brief = Overrides { timeout_ms: Some(2), ..Overrides::default() };
    for client in everywhere(&Interceptors::new().run_with(slow.on_response(CALL), brief)).await {
        let data = json!({"interceptor": "slow", "timeoutMs": 2, "phase": "response"});
        assert_error(&echo(&client, "hi").await.unwrap_err(), TIMEOUT, data);
        dropped.try_recv().unwrap();
    }
}

#[tokio::test]
async fn a_mutation_cannot_change_what_a_message_is() {
    let bare = Interceptor::mutator("m", |_| async {
        Ok(Mutation::replace(json!({"method": "tools/call", "params": 1})))
    });
    for mutator in [replacing("m", "tools/call", "prompts/get"), bare] {
        for client in everywhere(&running([mutator.on_request(CALL)])).await {
            let error = echo(&client, "hi").await.unwrap_err();
            assert_error(&error, code::INTERNAL_ERROR, json!({"failedInterceptor": "m"}));
        }
    }
    for client in everywhere(&running([replacing("m", "content", "x").on_response(CALL)])).await {
        assert_eq!(echo(&client, "hi").await.unwrap_err().code(), code::INTERNAL_ERROR);
    }
}

#[tokio::test]
async fn a_wildcard_covers_errors_and_custom_methods_and_keeps_the_rest_intact() {
    let application = || {
        server()
            .on_named_request("com.example/dump", |(), _| async {
                Payload::parse(r#"{"text":"secret","n":1.50e400}"#)
            })
            .on_named_request("com.example/fail", |(), _| async {
                Err::<(), _>(Error::new(7, "bad secret").with_data("secret"))
            })
    };
    let interceptors = running([replacing("redact", "secret", "***").on_response(["*"])]);
    for client in on_each_side(&interceptors, application, client).await {
        let dump = client.call_named::<Payload>("com.example/dump", ()).await.unwrap();
        assert_eq!(format!("{} {}", dump["text"], dump["n"]), r#""***" 1.50e400"#);
        let error = client.call_named::<()>("com.example/fail", ()).await.unwrap_err();
        assert_error(&error, 7, json!("***"));
        assert_eq!(error.message(), "bad ***");
    }
}

#[tokio::test]
async fn the_greeting_and_interceptor_calls_are_not_events() {
    for way in Way::ALL {
        let seen = Seen::default();
        let interceptors = running([seen.by("all").on_request(["*"]).on_response(["*"])]);
        let host = interceptors.clone().host(signing("a").on_request(CALL));
        let server = echoing().extension(host).build().unwrap();
        let client = way.connect(client().extension(interceptors), &server).await;
        client.call::<List>(ListParams::default()).await.unwrap();
        assert!(seen.take().is_empty());
        echo(&client, "hi").await.unwrap();
        assert_eq!(seen.events(), ["tools/call"; 4]);
    }
}

#[tokio::test]
async fn interceptors_are_told_the_caller_and_the_trace() {
    let seen = Seen::default();
    let server = echoing().extension(running([seen.by("a").on_request(CALL)])).build().unwrap();
    for way in Way::ALL {
        let client = way.connect_as("ada", client(), &server).await;
        client.call_tool("echo", ()).meta("traceparent", "00-abc-def-01").await.unwrap();
        let invocation = seen.take().remove(0);
        assert_eq!(invocation.payload["method"], "tools/call");
        assert_eq!(invocation.payload["params"]["name"], "echo");
        let context = Payload::encode(&invocation.context).unwrap();
        assert_eq!(context["principal"], Payload::from(json!({"type": "user", "id": "ada"})));
        assert!(context["traceId"] == "abc" && context["spanId"] == "def");
    }
}

#[tokio::test]
async fn a_guard_on_subscribing_holds_in_both_eras() {
    let application = || {
        server().entry(Entry::text("a:open", "open", "")).entry(Entry::text("a:shut", "shut", ""))
    };
    let interceptors = running([forbidding("guard", "shut").on_request(["resources/subscribe"])]);
    for client in on_each_side(&interceptors, application, client).await {
        let listen = |uri| client.listen(json!({"resourceSubscriptions": [uri]}));
        assert_eq!(
            listen("a:open").await.unwrap().accepted()["resourceSubscriptions"][0],
            "a:open"
        );
        assert!(listen("a:shut").await.unwrap_err().message().contains("found shut"));
    }
}

#[tokio::test]
async fn a_chain_that_changes_nothing_leaves_no_trace_on_the_wire() {
    let mut transcripts = Vec::new();
    for interceptors in [Interceptors::new(), running([Seen::default().by("a").on_request(["*"])])]
    {
        let server = echoing().extension(interceptors.clone()).build().unwrap();
        let client = client().extension(interceptors).build().unwrap();
        let (client, wire) = testing::connect(&client, &server).await.unwrap();
        echo(&client, "hi").await.unwrap();
        transcripts.push(wire.to_string());
    }
    assert_eq!(transcripts[0], transcripts[1]);
    assert!(!transcripts[0].contains("interceptor"));
}

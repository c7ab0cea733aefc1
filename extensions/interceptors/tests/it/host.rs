//! The two methods, as another implementation would call them.

use mcp_extend::{Client, Error, Payload, code};
use mcp_extend_interceptors::{
    ID, Interceptor, Invocation, List, ListParams, Mutation, TIMEOUT, Validation,
};
use mcp_extend_testkit::{Way, client};
use serde_json::{Value, json};

use crate::support::*;

async fn invoke(client: &Client, name: &str, more: Value) -> Result<Payload, Error> {
    let mut params =
        json!({"name": name, "event": "tools/call", "phase": "request", "payload": "$"});
    params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let mut result = client.call_named::<Payload>("interceptor/invoke", params).await?.into_inner();
    assert!(result.remove("durationMs").unwrap().as_i64().is_some());
    result.remove("validation");
    result.remove("_meta");
    result.remove("resultType");
    Ok(result)
}

#[tokio::test]
async fn a_host_advertises_its_events_and_filters_its_list() {
    let host = hosting([
        signing("sign").on_request(CALL).priority(-5).version("1.2.0"),
        forbidding("all", "x").on_response(["*"]).audit().fail_open(),
    ]);
    for way in Way::ALL {
        let client = way.connect(client(), &host).await;
        let settings = json!({"supportedEvents": ["*", "tools/call"]});
        assert_eq!(client.extension(ID), Some(&settings.into()));

        let listed = client.call::<List>(ListParams::default()).await.unwrap();
        let first = json!({
            "name": "sign", "version": "1.2.0", "type": "mutation", "mode": "active", "failOpen": false,
            "hooks": [{"events": ["tools/call"], "phase": "request"}], "priorityHint": -5,
        });
        assert_eq!(listed.payload()["interceptors"][0], Payload::from(first));
        for (event, expected) in [("tools/call", &["sign", "all"][..]), ("prompts/get", &["all"])] {
            let listed =
                client.call::<List>(ListParams { event: Some(event.into()) }).await.unwrap();
            assert!(listed.interceptors.iter().map(|it| &it.name).eq(expected));
        }
    }
}

#[tokio::test]
async fn results_are_flat_and_a_refusal_is_no_error() {
    let idle = Interceptor::mutator("idle", |_| async { Ok(Mutation::unchanged()) });
    let host = hosting([forbidding("no", "$"), signing("a"), idle].map(|it| it.on_request(CALL)));
    let expected = [
        json!({
            "interceptor": "no", "type": "validation", "phase": "request", "valid": false,
            "severity": "error", "messages": [{"message": "found $", "severity": "error"}],
        }),
        json!({"interceptor": "a", "type": "mutation", "phase": "request", "modified": true, "payload": "a$"}),
        json!({"interceptor": "idle", "type": "mutation", "phase": "request", "modified": false, "payload": "$"}),
    ];
    for way in Way::ALL {
        let client = way.connect(client(), &host).await;
        for expected in &expected {
            let result =
                invoke(&client, expected["interceptor"].as_str().unwrap(), json!({})).await;
            assert_eq!(result.unwrap(), Payload::from(expected.clone()));
        }
    }
}

#[tokio::test]
async fn a_bad_invocation_never_reaches_the_interceptor() {
    let (seen, schema) = (Seen::default(), json!({"type": "object", "required": ["level"]}));
    let host = hosting([seen.by("a").on_request(CALL).config_schema(schema)]);
    for way in Way::ALL {
        let client = way.connect(client(), &host).await;
        for (name, more, code, cause) in [
            ("b", json!({}), code::INVALID_PARAMS, "Unknown interceptor: b"),
            ("a", json!({"phase": "response"}), code::INVALID_PARAMS, "does not hook the response"),
            ("a", json!({"phase": "both"}), code::INVALID_PARAMS, "phase"),
            ("a", json!({"timeoutMs": -1}), code::INVALID_PARAMS, "timeoutMs"),
            ("a", json!({"config": {}}), code::INTERNAL_ERROR, "is a required property"),
            ("a", json!({"config": 1}), code::INTERNAL_ERROR, "must be an object"),
        ] {
            let error = invoke(&client, name, more).await.unwrap_err();
            assert_eq!(error.code(), code);
            assert!(error.clone().into_wire().to_json().contains(cause), "{error:?}");
        }
        assert!(seen.take().is_empty());
        let fitting = json!({"config": {"level": 1}, "timeoutMs": u64::MAX});
        invoke(&client, "a", fitting).await.unwrap();
        assert_eq!(seen.take()[0].config, Some(json!({"level": 1})));
    }
}

#[tokio::test]
async fn the_host_cancels_at_the_timeout_and_masks_failures() {
    let (slow, mut dropped) = hanging("slow");
    let panics = Interceptor::validator("panics", |it: Invocation| async move {
        assert_ne!(it.payload, "$");
        Ok(Validation::pass())
    });
    let host = hosting([slow, failing("fails"), panics].map(|it| it.on_request(CALL)));
    for way in Way::ALL {
        let client = way.connect(client(), &host).await;
        let error = invoke(&client, "slow", json!({"timeoutMs": 5})).await.unwrap_err();
        assert_error(
            &error,
            TIMEOUT,
            json!({"interceptor": "slow", "timeoutMs": 5, "phase": "request"}),
        );
        dropped.try_recv().unwrap();
        for name in ["fails", "panics"] {
            let error = invoke(&client, name, json!({})).await.unwrap_err();
            let data = json!({"interceptor": name, "reason": "Internal error"});
            assert_error(&error, code::INTERNAL_ERROR, data);
        }
    }
}

#[tokio::test]
async fn a_principal_is_a_claim_and_the_caller_is_authenticated() {
    let seen = Seen::default();
    let host = hosting([seen.by("a").on_request(CALL)]);
    for way in Way::ALL {
        let client = way.connect_as("gateway", client(), &host).await;
        let context = json!({"timestamp": "2026-01-01T00:00:00Z", "principal": {"type": "user", "id": "root"}});
        invoke(&client, "a", json!({"context": context, "caller": "root"})).await.unwrap();
        let invocation = seen.take().remove(0);
        assert_eq!(invocation.caller.unwrap().id(), "gateway");
        assert_eq!(invocation.context.unwrap().principal.unwrap().id.unwrap(), "root");
    }
}

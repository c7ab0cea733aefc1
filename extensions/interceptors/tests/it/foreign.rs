//! Hosts and invokers that read and write as the reference implementations do.

use std::{
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{Client, Payload, Server};
use mcp_extend_interceptors::{
    Interceptor, Interceptors, Invocation, Remote, Severity, Shape, Status, Validation,
};
use mcp_extend_testkit::{Way, client, server};
use serde_json::{Value, json};

use crate::support::*;

const WAY: Way = Way::STATELESS[0];

/// A host with one interceptor on `tools/call`, which answers a payload by `rule`.
fn host(
    r#type: &str,
    phase: &str,
    rule: impl Fn(Value) -> Value + Send + Sync + 'static,
) -> Server {
    let hooks = json!([{"events": ["tools/call"], "phase": phase}]);
    let listed =
        json!({"interceptors": [{"name": "rule", "type": r#type, "hooks": hooks, "mode": ""}]});
    let invoke = move |mut params: Value, _| ready(Ok(rule(params["payload"].take())));
    server()
        .on_named_request("interceptors/list", move |(), _| ready(Ok(listed.clone())))
        .on_named_request("interceptor/invoke", invoke)
        .build()
        .unwrap()
}

async fn guarded_by(host: &Server, shape: Option<Shape>) -> Client {
    let mut remote = Remote::connected("policy", WAY.connect(client(), host).await);
    if let Some(shape) = shape {
        remote = remote.payload(shape);
    }
    let server = echoing().extension(Interceptors::new().run_remote(remote));
    WAY.connect(client(), &server.build().unwrap()).await
}

#[tokio::test]
async fn a_rule_blocks_whichever_shape_it_reads_and_wherever_its_verdict_stands() {
    for pointer in ["/arguments/text", "/params/arguments/text"] {
        for is_nested in [false, true] {
            let host = host("validation", "request", move |payload| {
                let verdict = match payload.pointer(pointer).is_some_and(|text| text == "bad") {
                    true => {
                        json!({"valid": false, "messages": [{"message": "No", "severity": "error"}]})
                    }
                    false => json!({"valid": true}),
                };
                if is_nested { json!({"validation": verdict}) } else { verdict }
            });
            let client = guarded_by(&host, None).await;
            assert_eq!(echo(&client, "good").await.unwrap(), "good");
            let decoy = json!({"name": "echo", "arguments": {"text": "bad"}, "method": "tools/call", "params": {}});
            let error = client.call_named::<Payload>("tools/call", decoy).await.unwrap_err();
            assert_eq!(error.message(), "Interceptor validation failed: rule: No");
        }
    }
}

#[tokio::test]
async fn a_mutator_may_change_either_copy_or_both_alike() {
    fn set(mut payload: Value, pointer: &str, text: &str) -> Value {
        *payload.pointer_mut(pointer).unwrap() = text.into();
        payload
    }
    const BARE: &str = "/arguments/text";
    const ENVELOPED: &str = "/params/arguments/text";
    type Change = fn(Value) -> Value;
    let changes: [(Change, Option<&str>); 7] = [
        (|payload| set(payload, BARE, "new"), Some("new")),
        (|payload| set(payload, ENVELOPED, "new"), Some("new")),
        (|payload| set(set(payload, BARE, "new"), ENVELOPED, "new"), Some("new")),
        (|_| json!({"name": "echo", "arguments": {"text": "new"}}), Some("new")),
        (
            |payload| json!({"method": "tools/call", "params": set(payload, ENVELOPED, "new")["params"]}),
            Some("new"),
        ),
        (|payload| set(set(payload, BARE, "one"), ENVELOPED, "other"), None),
        (|payload| set(payload, "/method", "tools/list"), None),
    ];
    for (index, (change, expected)) in changes.into_iter().enumerate() {
        for is_nested in [false, true] {
            let host = host("mutation", "request", move |payload| match is_nested {
                true => json!({"mutation": {"modified": true}, "payload": change(payload)}),
                false => json!({"modified": true, "payload": change(payload)}),
            });
            let answer = echo(&guarded_by(&host, None).await, "old").await;
            assert_eq!(answer.as_deref().ok(), expected, "{index}: {answer:?}");
        }
    }
}

#[tokio::test]
async fn a_sink_sees_both_phases_in_the_shape_that_is_set() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let sink = host("sink", "both", move |payload| {
        let keys = ["name", "params", "content", "result"].into_iter();
        log.lock().unwrap().extend(keys.filter(|key| payload.get(key).is_some()));
        json!({"recorded": true})
    });
    for (shape, keys) in
        [(Shape::Bare, ["name", "content"]), (Shape::Envelope, ["params", "result"])]
    {
        echo(&guarded_by(&sink, Some(shape)).await, "hi").await.unwrap();
        assert_eq!(std::mem::take(&mut *seen.lock().unwrap()), keys);
    }
}

#[tokio::test]
async fn a_hosted_interceptor_gets_an_envelope_and_answers_in_the_invokers_shape() {
    let gate = Interceptor::validator("gate", |it: Invocation| async move {
        let mut verdict = Validation::pass();
        if it.payload["params"]["name"] == "bad" {
            verdict.severity = Some(Severity::Error);
        }
        Ok(verdict)
    });
    let host = hosting([gate.on_request(["tools/*"]), signing("a").on_request(CALL)]);
    let client = WAY.connect(client(), &host).await;
    let invoke = async |name: &str, payload: Value| {
        let params = json!({"name": name, "event": "tools/call", "phase": "request", "payload": payload, "context": {}});
        client.call_named::<Payload>("interceptor/invoke", params).await.unwrap().into_inner()
    };

    let decoy = json!({"name": "bad", "method": "tools/call", "params": {"name": "good"}});
    for payload in [json!({"name": "bad"}), decoy] {
        let result = invoke("gate", payload).await;
        for verdict in [&result, &result["validation"]] {
            assert_eq!(verdict["valid"].as_bool(), Some(false));
            assert!(
                verdict["severity"] == "error" && verdict["messages"][0]["severity"] == "error"
            );
        }
    }
    assert_eq!(invoke("gate", json!(null)).await["valid"].as_bool(), Some(true));
    let signed = invoke("a", json!({"name": "$"})).await;
    assert_eq!(signed["payload"], Payload::from(json!({"name": "a$"})));

    let listed = client.call_named::<Payload>("interceptors/list", ()).await.unwrap();
    let events = json!(["tools/*", "tools/call", "tools/list"]);
    assert_eq!(listed["interceptors"][0]["hooks"][0]["events"], Payload::from(events));
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_that_a_host_adds_on_a_later_page_runs_within_ten_seconds() {
    let pages = Arc::new(Mutex::new(1));
    let count = pages.clone();
    let list = move |params: Payload, _| {
        let hooks = json!([{"events": ["*"], "phase": "request"}]);
        ready(Ok(match (params["cursor"].is_string(), *count.lock().unwrap()) {
            (true, _) => {
                json!({"interceptors": [{"name": "new", "type": "validation", "hooks": hooks}]})
            }
            (false, 1) => json!({"interceptors": []}),
            (false, _) => json!({"interceptors": [], "nextCursor": "next"}),
        }))
    };
    let host = server()
        .on_named_request("interceptors/list", list)
        .on_named_request("interceptor/invoke", |(), _| ready(Ok(json!({"valid": false}))));
    let host = client().build().unwrap().connect(&host.build().unwrap()).await.unwrap();
    let interceptors = Interceptors::new().run_remote(Remote::connected("policy", host));
    assert_eq!(run(interceptors.clone()).await.status(), Status::Success);
    *pages.lock().unwrap() = 2;
    tokio::time::advance(Duration::from_secs(10)).await;
    assert_eq!(run(interceptors).await.status(), Status::ValidationFailed);
}

#[tokio::test]
async fn a_mutator_that_knows_only_results_leaves_an_error_as_it_is() {
    let host =
        host("mutation", "response", |_| json!({"modified": true, "payload": {"content": []}}));
    let error = guarded_by(&host, None).await.call_tool("unknown", ()).await.unwrap_err();
    assert!(error.message().contains("unknown"), "{error}");
}

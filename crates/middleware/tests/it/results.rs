//! The size limit and validation.

use mcp_extend::{Builder, Call, Client, Payload, Server};
use mcp_extend_middleware::{size_limit::SizeLimit, validate::Validate};

use crate::support::*;

/// Has a tool `echo`, which checks nothing and gives its arguments back.
fn echo(input: impl Fn() -> Value + Send + Sync + 'static, runs: Counter) -> Builder<Server> {
    server().mount(Upstream(move |call: &Call| {
        let output = json!({"type": "object", "properties": {"n": {"maximum": 9}}});
        Ok(match call.method() {
            "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": input(), "outputSchema": output}]}),
            "tools/call" => json!({"content": [], "structuredContent": call.params()["arguments"], "run": runs.next()}),
            "x/large" => json!({"text": "x".repeat(2000)}),
            _ => Value::Null,
        })
    }))
}

async fn refusal(client: &Client, arguments: Value) -> Option<String> {
    let result = client.call_tool("echo", &arguments).await.unwrap();
    let result = result.payload();
    if result["isError"].as_bool() != Some(true) {
        assert_eq!(result["structuredContent"], Payload::from(arguments));
        return None;
    }
    assert!(result.get("structuredContent").is_none());
    Some(column(&result["content"], "text").concat())
}

#[tokio::test]
async fn a_large_result_is_refused_and_never_cut() {
    for way in Way::ALL {
        let server = echo(|| json!({"type": "object"}), Counter::default());
        let server = server.extension(Validate::new()).receiving("size", SizeLimit::new(1000));
        let client = way.connect(client(), &server.build().unwrap()).await;
        assert_eq!(refusal(&client, json!({"text": "é".repeat(400)})).await, None);
        let text = refusal(&client, json!({"text": "é".repeat(500)})).await.unwrap();
        assert!(text.starts_with("The tool ran") && text.ends_with("limit is 1000."), "{text}");
        let error = ask(&client, "x/large", json!({})).await.unwrap_err();
        assert_eq!(error.data().unwrap().to_json(), r#"{"size":2011,"limit":1000}"#);
    }
}

#[tokio::test]
async fn arguments_and_results_are_checked_on_either_side() {
    for (way, on_server) in Way::ALL.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let runs = Counter::default();
        let input = || json!({"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
        let server = echo(input, runs.clone());
        let (client, server) = match on_server {
            true => (client(), server.extension(Validate::new())),
            false => (client().extension(Validate::new()), server),
        };
        let client = way.connect(client, &server.build().unwrap()).await;
        let text = refusal(&client, json!({"n": "hunter2"})).await.unwrap();
        assert!(
            text.starts_with("Invalid arguments: at /n") && !text.contains("hunter2"),
            "{text}"
        );
        assert_eq!(runs.get(), 0);
        assert_eq!(refusal(&client, json!({"n": 9})).await, None);
        assert!(refusal(&client, json!({"n": 10})).await.unwrap().contains("output schema"));
    }
}

#[tokio::test]
async fn an_unusable_schema_stops_the_tool_and_nothing_is_fetched() {
    let fetches = Counter::default();
    let counter = fetches.clone();
    let app = axum::Router::new().fallback(async move || json!({"n": counter.next()}).to_string());
    let remote = json!({"$ref": mcp_extend_testkit::serve_router(app).await});
    let mut doubling = json!({"$ref": "#/$defs/0", "$defs": {"40": {}}});
    for level in 0..40 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        doubling["$defs"][level.to_string()] = json!({"allOf": [next, next]});
    }
    for schema in [remote, doubling, json!({"type": 1})] {
        let runs = Counter::default();
        let server = echo(move || schema.clone(), runs.clone()).extension(Validate::new());
        let client = PIPE.connect(client(), &server.build().unwrap()).await;
        assert!(refusal(&client, json!({})).await.unwrap().contains("schema cannot be used"));
        assert_eq!((runs.get(), fetches.get()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn schemas_are_remembered_but_never_refuse_when_stale() {
    let lists = Counter::default();
    let counter = lists.clone();
    let input = move || json!({"properties": {"n": {"const": counter.next()}}});
    let server = echo(input, Counter::default()).extension(Validate::new()).build().unwrap();
    let client = PIPE.connect(client(), &server).await;
    for n in [1, 1, 2] {
        assert_eq!((refusal(&client, json!({"n": n})).await, lists.get()), (None, n));
    }
    server.notifier().publish::<mcp_extend::method::ToolsChanged>(()).unwrap();
    assert!(refusal(&client, json!({"n": 2})).await.is_some());
}

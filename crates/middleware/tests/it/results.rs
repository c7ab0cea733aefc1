//! The size limit.

use mcp_extend::{Builder, Call, Client, Payload, Server};
use mcp_extend_middleware::{size_limit::SizeLimit, validate::Validate};

use crate::support::*;

/// Has a tool `echo`, which checks nothing and gives its arguments back.
pub(crate) fn echo(
    input: impl Fn() -> Value + Send + Sync + 'static,
    runs: Counter,
) -> Builder<Server> {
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

pub(crate) async fn refusal(client: &Client, arguments: Value) -> Option<String> {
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

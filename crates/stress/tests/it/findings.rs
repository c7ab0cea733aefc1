use mcp_extend::{Entry, Payload, code};
use mcp_extend_testkit::{http_client, serve, server};
use serde_json::{Value, json};

#[tokio::test]
async fn a_mirrored_number_is_read_as_json() {
    let count = json!({"type": "integer", "x-mcp-header": "Count"});
    let tool = Entry::tool("run", |_: Payload, _| async { Ok("ran".to_owned()) })
        .set("inputSchema", json!({"type": "object", "properties": {"count": count}}));
    let url = serve(server().entry(tool).build().unwrap().http()).await;
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "run", "arguments": {"count": 42}, "_meta": meta});
    let call = async |header: &str| -> Value {
        let request = http_client()
            .post(&url)
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", "run")
            .header("mcp-param-count", header)
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        request.send().await.unwrap().json().await.unwrap()
    };

    for header in ["42", "42.0"] {
        assert_eq!(call(header).await["result"]["content"][0]["text"], "ran", "{header}");
    }
    for header in ["42.", "+42", "042", ".42e2"] {
        assert_eq!(call(header).await["error"]["code"], code::HEADER_MISMATCH, "{header}");
    }
}

//! The messages themselves.

use mcp_extend::{Message, Payload, code, testing::Wire};
use mcp_extend_tasks::{ID, KeepHandle, Mode, TaskStatus, TasksClient};
use mcp_extend_testkit::{self as kit, Way};
use serde_json::{Value, json};

use crate::fixture::*;

const METHODS: [&str; 3] = ["tasks/get", "tasks/update", "tasks/cancel"];

fn request(method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {ID: {}}},
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn members(result: &Payload) -> String {
    let mut names: Vec<_> = result.members().map(|(name, _)| name).collect();
    names.retain(|name| name != "_meta");
    names.sort();
    names.join(" ")
}

#[tokio::test]
async fn a_handle_is_flat_and_every_other_result_is_complete() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks());
        let client = way.connect(client(), &server).await;
        let call = client.call_tool("hold", ()).extension(KeepHandle);
        let handle = call.single_round().await.unwrap();
        let flat = "createdAt lastUpdatedAt pollIntervalMs resultType status taskId ttlMs";
        assert_eq!(members(&handle), flat);
        assert_eq!(handle["resultType"], "task");

        let params = json!({"taskId": handle["taskId"], "inputResponses": {}});
        for (method, expected) in METHODS.into_iter().zip([flat, "resultType", "resultType"]) {
            let message = Message::named(method, &params).unwrap();
            let result = client.request(message.clone()).await.unwrap();
            assert_eq!(members(&result), expected);
            assert_eq!(result["resultType"], "complete");
            let undeclared = client.request(message).capabilities(Payload::object()).await;
            assert_eq!(undeclared.unwrap_err().code(), code::MISSING_CAPABILITY);
        }
    }
}

#[tokio::test]
async fn the_tasks_of_2025_are_gone() {
    for way in Way::STATELESS {
        let (server, _) = server(tasks().tool("quick", Mode::OnRequest));
        let client = way.connect(client(), &server).await;
        assert!(client.capabilities().get("tasks").is_none());
        for method in ["tasks/result", "tasks/list"] {
            let error = client.call_named::<Payload>(method, json!({"taskId": "any"})).await;
            assert_eq!(error.unwrap_err().code(), code::METHOD_NOT_FOUND);
        }
        let params = json!({"name": "quick", "task": {"ttl": 60_000}});
        let call = client.call_named::<Payload>("tools/call", params).extension(KeepHandle);
        assert_eq!(call.await.unwrap()["resultType"], "complete");
    }
}

#[tokio::test]
async fn a_cancellation_notice_does_not_cancel_a_task() {
    let (server, gate) = server(tasks());
    let mut wire = Wire::new(&server);
    wire.send(request("tools/call", json!({"name": "hold"}))).await.unwrap();
    let id = wire.receive().await.unwrap()["result"]["taskId"].clone();
    let params = json!({"requestId": 1});
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
    wire.send(notice).await.unwrap();
    wire.send(request("tasks/get", json!({"taskId": id}))).await.unwrap();
    assert_eq!(wire.receive().await.unwrap()["result"]["status"], "working");

    gate.open();
    let client = Way::STATELESS[0].connect(client(), &server).await;
    reaches(&client.task(id.as_str().unwrap()), TaskStatus::Completed).await;
}

/// That our client sends the header follows from this, and from all other tests over HTTP.
#[tokio::test]
async fn the_routing_header_must_name_the_task() {
    let (server, _) = server(tasks());
    let task = start(&Way::STATELESS[1].connect(client(), &server).await, "hold").await;
    let url = kit::serve(server.http()).await;
    for method in METHODS {
        for name in [None, Some("another"), Some(task.id())] {
            let body = request(method, json!({"taskId": task.id(), "inputResponses": {}}));
            let post = kit::http_client()
                .post(&url)
                .header("content-type", "application/json")
                .header("accept", "application/json, text/event-stream")
                .header("mcp-protocol-version", "2026-07-28")
                .header("mcp-method", method)
                .body(body.to_string());
            let post = name.into_iter().fold(post, |post, name| post.header("mcp-name", name));
            let response = post.send().await.unwrap();
            let status = response.status().as_u16();
            let is_mismatch = response.text().await.unwrap().contains("-32020");
            let expected = if name == Some(task.id()) { (200, false) } else { (400, true) };
            assert_eq!((status, is_mismatch), expected, "{method} {name:?}");
        }
    }
}

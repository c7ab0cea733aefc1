//! Our client against the TypeScript SDK's server. `interop/client.ts` is the other way round.

use std::process::Stdio;

use mcp_extend::Client;
use mcp_extend_tasks::{TaskStatus, TasksClient};
use mcp_extend_testkit as kit;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::fixture::*;

fn node_server() -> std::process::Command {
    let mut node = std::process::Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/interop/server.ts"));
    node
}

async fn exercise(client: Client) {
    assert_eq!(text(&client.call_tool("quick", ()).await.unwrap()), "done");
    assert_eq!(text(&client.call_tool("ask_twice", ()).await.unwrap()), "A B C");
    assert_eq!(client.call_tool("tool_error", ()).await.unwrap().is_error, Some(true));
    assert_eq!(client.call_tool("rpc_error", ()).await.unwrap_err().code(), 7);

    let held = client.task(start(&client, "hold").await.id());
    assert_eq!(held.get().await.unwrap().status, TaskStatus::Working);
    held.cancel().await.unwrap();
    reaches(&held, TaskStatus::Cancelled).await;
    assert_eq!(client.task("unknown").get().await.unwrap_err().code(), -32602);
    client.close().await;
}

#[tokio::test]
#[ignore = "needs Node"]
async fn typescript_server_on_stdio() {
    soon(exercise(client().build().unwrap().connect(node_server()).await.unwrap())).await;
}

#[tokio::test]
#[ignore = "needs Node"]
async fn typescript_server_on_http() {
    let mut node = tokio::process::Command::from(node_server());
    let mut node = node.arg("--http").stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines();
    let url = soon(lines.next_line()).await.unwrap().unwrap();
    soon(exercise(client().build().unwrap().connect(kit::transport(&url)).await.unwrap())).await;
}
